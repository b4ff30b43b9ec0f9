//! An inverted index: maps, iterators, sorting and trait objects.
use std::collections::BTreeMap;

trait Score {
    fn score(&self, pages: &[usize]) -> usize;
}

struct Frequency;
struct Spread;

impl Score for Frequency {
    fn score(&self, pages: &[usize]) -> usize {
        pages.len()
    }
}

impl Score for Spread {
    fn score(&self, pages: &[usize]) -> usize {
        pages.windows(2).filter(|pair| pair[1] - pair[0] > 3).count()
    }
}

fn main() {
    let mut index: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for page in 0..60 {
        let text = format!("w{} w{} the w{}", page % 7, page * page % 41, page / 3);
        for word in text.split_whitespace() {
            index.entry(word.to_uppercase()).or_default().push(page);
        }
    }
    let scores: [Box<dyn Score>; 2] = [Box::new(Frequency), Box::new(Spread)];
    for each in scores.iter().cycle().take(16) {
        let mut ranking: Vec<_> = index.iter().map(|(w, pages)| (each.score(pages), w)).collect();
        ranking.sort();
        println!("{:?}", ranking.last());
    }
}

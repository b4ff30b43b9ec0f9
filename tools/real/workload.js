// Indexes generated text, evaluates expressions and round-trips records. This reaches Duktape's
// compiler, interpreter, regular expressions, JSON, sorting, errors and garbage collector.
var seed = 1;
function random(limit) {
  seed = (seed * 16807) % 2147483647;
  return seed % limit;
}

function sentence(length) {
  var syllables = ["pro", "file", "branch", "sam", "ple", "call", "stack", "in", "line"];
  var words = [];
  while (words.length < length) words.push(syllables[random(9)] + syllables[random(9)]);
  return words.join(" ");
}

function commonWords(text) {
  var counts = {};
  text.match(/[a-z]+/g).forEach(function (word) { counts[word] = (counts[word] || 0) + 1; });
  return Object.keys(counts).sort(function (a, b) {
    return counts[b] - counts[a] || a.localeCompare(b);
  }).slice(0, 5);
}

function Tree(key) { this.key = key; this.left = this.right = null; }
Tree.prototype.insert = function (key) {
  var side = key < this.key ? "left" : "right";
  if (this[side]) this[side].insert(key); else this[side] = new Tree(key);
};

function expression(depth) {
  if (depth === 0) return String(random(100) / 4);
  return "(" + expression(depth - 1) + "+-*".charAt(random(3)) + expression(depth - 1) + ")";
}

function primesBelow(limit) {
  var composite = new Uint8Array(limit), count = 0;
  for (var n = 2; n < limit; n++) {
    if (composite[n]) continue;
    count++;
    for (var multiple = n * n; multiple < limit; multiple += n) composite[multiple] = 1;
  }
  return count;
}

var checksum = 0;
for (var round = 0; round < rounds; round++) {
  var text = sentence(30);
  var tree = new Tree(500);
  for (var i = 0; i < 15; i++) tree.insert(random(1000));
  var record = JSON.stringify({
    words: commonWords(text),
    title: text.replace(/(\w)(\w*)e\b/g, function (_, a, b) { return a.toUpperCase() + b; }),
    tree: tree,
    value: eval(expression(3)),
    primes: primesBelow(150)
  });
  checksum += JSON.parse(record).title.length + encodeURIComponent(record).length;
  try {
    [record].map(function (whole) { return JSON.parse(whole.slice(0, 40)); });
  } catch (error) {
    checksum += error.message.length;
  }
}
print(checksum);

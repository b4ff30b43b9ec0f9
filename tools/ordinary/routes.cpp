// Shortest paths: containers, virtual calls, lambdas, and an exception now and then.
#include <cstdio>
#include <map>
#include <memory>
#include <queue>
#include <stdexcept>
#include <vector>

namespace routes {

struct Road {
  explicit Road(int to) : to(to) {}
  virtual ~Road() = default;
  virtual int minutes(int now) const = 0;
  int to;
};

struct Street : Road {
  using Road::Road;
  int minutes(int now) const override { return now % 60 < 15 ? 9 : 4; }
};

struct Ferry : Road {
  using Road::Road;
  int minutes(int now) const override { return 12 - now % 10; }
};

using Map = std::map<int, std::vector<std::unique_ptr<Road>>>;

int arrival(const Map &map, int from, int to) {
  auto later = [](auto a, auto b) { return a.first > b.first; };
  using Stop = std::pair<int, int>;
  std::priority_queue<Stop, std::vector<Stop>, decltype(later)> queue(later);
  std::map<int, int> reached;
  for (queue.push({0, from}); !queue.empty();) {
    auto [now, town] = queue.top();
    queue.pop();
    if (town == to) return now;
    if (!reached.emplace(town, now).second) continue;
    for (const auto &road : map.at(town)) queue.push({now + road->minutes(now), road->to});
  }
  throw std::runtime_error("no route");
}

}  // namespace routes

int main() {
  const int towns = 40;
  routes::Map map;
  for (int town = 0; town < towns; town++) {
    map[town].push_back(std::make_unique<routes::Street>((town + 1) % towns));
    map[town].push_back(std::make_unique<routes::Ferry>((town * 7 + 3) % towns));
  }
  int total = 0;
  for (int to = 20; to <= towns; to++) {
    try {
      total += routes::arrival(map, to % 9, to);
    } catch (const std::runtime_error &) {
      total--;
    }
  }
  std::printf("%d\n", total);
}

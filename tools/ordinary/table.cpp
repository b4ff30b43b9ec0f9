// Formats a table with {fmt}: templates, inlined many levels deep.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

int main() {
  std::size_t size = 0;
  for (int row = 0; row < 250; row++) {
    size += fmt::format("{:>6} {:#x} {:.3f} {:*^9}", row, row * row, row / 7.0, "cell").size();
  }
  fmt::print("{}\n", size);
}

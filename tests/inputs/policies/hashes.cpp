// Prints a text, then std::hash of each of its prefixes.
#include <iostream>
#include <string>

int main() {
  std::string text;
  for (int i = 0; i < 140; i++)
    text += char('!' + i * 37 % 94);
  std::cout << text << '\n';
  for (size_t size = 0; size <= text.size(); size++)
    std::cout << std::hash<std::string>{}(text.substr(0, size)) << '\n';
}

// Counts words in standard containers that survive a crash.
//
//   words < TEXT    adds each line's words to the counts, and prints the ten most common
//
// A line is counted whole or not at all: if the program is killed, and also if an exception interrupts it.
#include <algorithm>
#include <iostream>
#include <nvthreads.hpp>
#include <sstream>

struct Counts {
  static constexpr unsigned layout_version = 1;

  std::mutex lock;
  nv::unordered_map<nv::string, long> of_word;
  long lines = 0;
};

static void count_line(Counts& counts, const std::string& line) {
  std::istringstream words(line);
  const nv::region update(counts.lock);
  for (std::string word; words >> word;) {
    if (word.size() > 100) throw std::length_error("a word is too long");
    ++counts.of_word[nv::string(word)];
  }
  ++counts.lines;
}

int main() {
  auto& counts = nv::find_or_construct<Counts>("counts");
  for (std::string line; std::getline(std::cin, line);) {
    try {
      count_line(counts, line);
    } catch (const std::length_error& error) {
      std::cerr << "words: skipped a line, because " << error.what() << '\n';
    }
  }

  std::vector<std::pair<long, std::string_view>> ranking;
  for (const auto& [word, count] : counts.of_word) ranking.emplace_back(-count, word);
  std::sort(ranking.begin(), ranking.end());
  ranking.resize(std::min<size_t>(ranking.size(), 10));
  std::cout << counts.lines << " lines\n";
  for (const auto& [count, word] : ranking) std::cout << -count << ' ' << word << '\n';
}

// Looks up every key of two hash tables, prints how many each has, and adds a hundred. Release 1.0.0 wrote
// the fixture format-2-tables with add_keys().
#include <nvthreads.hpp>

#include "../support/check.h"

namespace {

struct Tables {
  nv::unordered_map<nv::string, long> numbers;
  nv::unordered_set<nv::string> words;
};

// Otherwise nodes would lack the hashes that earlier builds read from them.
static_assert(!std::is_nothrow_invocable_v<std::hash<nv::string>, const nv::string&>);

std::string key_of(long number) { return std::to_string(number) + std::string(number % 40, 'k'); }

void add_keys(Tables& tables) {
  const nv::region update;
  for (int i = 0; i < 100; ++i) {
    const long number = std::ssize(tables.numbers);
    tables.numbers.emplace(key_of(number), number);
    tables.words.emplace(key_of(number));
  }
}

}  // namespace

int main() {
  Tables& tables = nv::find_or_construct<Tables>("tables");
  for (long number = 0; number < std::ssize(tables.numbers); ++number) {
    const std::string key = key_of(number);
    const auto found = tables.numbers.find(std::string_view(key));
    CHECK(found != tables.numbers.end() && found->second == number);
    CHECK(tables.numbers.at(nv::string(key)) == number);
    CHECK(tables.words.contains(key) && tables.words.count(key.c_str()) == 1);
  }
  CHECK(!tables.words.contains("absent"));
  printf("%zu\n", tables.words.size());
  add_keys(tables);
}

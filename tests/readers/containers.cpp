// The same code as a writer and as a reader of nv:: containers.
#include <nvthreads.hpp>
#include <shared_mutex>

#include "../support/check.h"

namespace {

constexpr const char* kLongKey = "a key that is too long to lie within its string";

struct Index {
  std::shared_mutex lock;
  nv::map<nv::string, nv::vector<int>> lists;
  nv::unordered_map<nv::string, long> counts;
};

Index& the_index() { return nv::find_or_construct<Index>("index"); }

void add() {
  const nv::region update(the_index().lock);
  the_index().lists[kLongKey].push_back(7);
  ++the_index().counts[kLongKey];
}

// Keys and copies allocate.
void look() {
  const std::shared_lock locked(the_index().lock);
  nv::vector<int> copy = the_index().lists.at(kLongKey);
  copy.push_back(8);
  CHECK(copy.front() == 7 && the_index().counts.at(kLongKey) == 1);
  nv::destroy(nv::construct<nv::string>(kLongKey));
}

void make_root() {
  try {
    nv::find_or_construct<long>("other");
    CHECK(false);
  } catch (const std::system_error& error) {
    CHECK(error.code().value() == EROFS);
  }
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const test_case cases[] = {CASE(add), CASE(look), CASE(make_root)};
  return run_case(argv[1], cases, COUNT(cases));
}

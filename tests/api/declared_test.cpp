// nvwrite().
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Declared : public StoreFixture {};

TEST_F(Declared, WritesToSixHundredPagesTakeNoFault) {
  for (const char* pages : {"tracked", "private"}) {
    remove_tree(store_);
    const Command command = program({"api/declared", "alone"}).env("NVTHREADS_PAGES", pages);
    EXPECT_LT(json_integer(statistics_of(command), "faults"), 10) << pages;
  }
}

TEST_F(Declared, WritesMixWithPlainStoresAndOtherThreads) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    remove_tree(store_);
    expect_recovery(program({"api/declared", "together"}).env("NVTHREADS_PAGES", pages));
  }
}

TEST_F(Declared, WritesBelongToTheirRegion) {
  for (const char* pages : {"tracked", "private"}) {
    remove_tree(store_);
    expect_recovery(program({"api/declared", "undone_or_lost"}).env("NVTHREADS_PAGES", pages));
  }
}

}  // namespace
}  // namespace nvtest

// nvwrite().
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Declared : public StoreFixture {};

TEST_F(Declared, WritesToSixHundredPagesTakeNoFault) {
  EXPECT_LT(json_integer(statistics_of(program({"api/declared", "alone"})), "faults"), 10);
}

TEST_F(Declared, WritesMixWithPlainStoresAndOtherThreads) {
  for (const char* pages : {"private", "shared"}) {
    remove_tree(store_);
    expect_recovery(program({"api/declared", "together"}).env("NVTHREADS_PAGES", pages));
  }
}

TEST_F(Declared, WritesBelongToTheirRegion) { expect_recovery(program({"api/declared", "undone_or_lost"})); }

}  // namespace
}  // namespace nvtest

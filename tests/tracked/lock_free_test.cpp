// What threads that never release must not cost: memory and log without end, or an exact nvabort().
#include "tracked/fixture.h"

namespace nvtest {
namespace {

using LockFree = TrackedFixture;

TEST_F(LockFree, StoresKeepTheLogShort) {
  EXPECT_TRUE(
      ran_quietly(tracked(kBytePath, {"lock_free", "scatters"}).env("NVTHREADS_LOG_SIZE", "1M").run()));
}

TEST_F(LockFree, ReadsKeepTheLogShort) {
  EXPECT_TRUE(
      ran_quietly(tracked(kDefaultPath, {"lock_free", "reads"}).env("NVTHREADS_LOG_SIZE", "1M").run()));
}

TEST_F(LockFree, AProducerGetsBackWhatItsConsumerFrees) {
  EXPECT_TRUE(ran_quietly(tracked(kDefaultPath, {"lock_free", "frees_for_another"}).run()));
}

TEST_F(LockFree, AnAbortRestoresWhatAnotherThreadHandedOver) {
  for (const StorePath& path : {kDefaultPath, kPagePath})
    EXPECT_TRUE(ran_quietly(tracked(path, {"lock_free", "aborts_over_handed_bytes"}).run())) << path;
}

TEST_F(LockFree, AnAbortEndsTheProgramIfAnOpenPageHasASharedWord) {
  for (const char* name : {"aborts_beside_a_noted_count", "aborts_beside_a_logged_count"})
    EXPECT_TRUE(was_refused(tracked(kPagePath, {"lock_free", name}).run(), {"nvabort()", "atomic"})) << name;
}

TEST_F(LockFree, WritesKeepTheirOrderThoughRegionsLogThem) {
  expect_recovery(tracked(kPagePath, {"lock_free", "regions_log_loose_writes"}));
}

TEST_F(LockFree, ALooseWriteWaitsForWhatAnEndedRegionDoes) {
  expect_recovery(tracked(kPagePath, {"lock_free", "region_ends_while_another_starts"}));
}

}  // namespace
}  // namespace nvtest

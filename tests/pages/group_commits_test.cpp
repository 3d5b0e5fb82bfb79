// What group commits read and log, and how much memory shared pages take.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class GroupCommits : public StoreFixture {
 protected:
  Command play(const char* name) const {
    return program({"pages/group_commits", name}).env("NVTHREADS_PAGES", "shared");
  }

  Command play_on_heap(const char* name) const {
    return program({"pages/freed_heap", name})
        .env({{"LD_PRELOAD", library_path()},
              {"NVTHREADS_PAGES", "shared"},
              {"NVTHREADS_SYNC", "unlock"},
              {"NVTHREADS_INTERVAL", "1000"}});
  }

  long long count_markers() const { return std::ranges::count(read_file(store_ / "heap"), '\xa7'); }
};

TEST_F(GroupCommits, KeepWhatThreadsOverwriteMeanwhile) {
  expect_recovery(play("overwrites_during_commits"));
}

TEST_F(GroupCommits, LeaveSparseMemorySparse) {
  EXPECT_TRUE(ran_quietly(play("strides_after_a_fill").run()));
}

TEST_F(GroupCommits, LetBusyMemoryOpenInLargerParts) {
  constexpr int kChunksWritten = 8 * 64;
  const std::string statistics =
      statistics_of(play("fills_again_and_again").env("NVTHREADS_INTERVAL", "1000"));
  EXPECT_LT(json_integer(statistics, "faults"), kChunksWritten / 3);
}

// The chunks at a block's ends may hold other blocks too.
TEST_F(GroupCommits, DoNotLogFreedMemory) {
  EXPECT_LT(json_integer(statistics_of(play_on_heap("freed_before_a_commit")), "log_bytes"), kMiB);
}

TEST_F(GroupCommits, DropWhatWasWipedAndFreed) {
  EXPECT_GT(json_integer(statistics_of(play_on_heap("wiped_after_a_commit")), "log_bytes"), 8 * kMiB);
  EXPECT_LT(count_markers(), 100);
}

TEST_F(GroupCommits, LogFreedMemoryOnceItIsAllocatedAgain) {
  ASSERT_TRUE(ran_quietly(play_on_heap("allocated_again_and_not_written").run()));
  EXPECT_GE(count_markers(), 8 * kMiB);
}

TEST_F(GroupCommits, BeginBeforeTheFirstThreadIfAnIntervalIsGiven) {
  const Command alone = program({"pages/freed_heap"})
                            .env({{"LD_PRELOAD", library_path()},
                                  {"NVTHREADS_PERSIST", "heap"},
                                  {"NVTHREADS_INTERVAL", "1000"}});
  ASSERT_TRUE(ran_quietly(alone.run()));
  EXPECT_GE(count_markers(), 8 * kMiB);
}

}  // namespace
}  // namespace nvtest

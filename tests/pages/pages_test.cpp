// How writes to pages are found, compared and merged. These count faults; the benchmarks measure time.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Pages : public StoreFixture {
 protected:
  Command play(const char* name, const char* pages) const {
    remove_tree(store_);
    return program({"pages/pages", name}).env("NVTHREADS_PAGES", pages);
  }
};

class Simd : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  static bool cpu_has_it() {
    if (GetParam() == "avx512") return __builtin_cpu_supports("avx512bw");
    return GetParam() == "sse2" || __builtin_cpu_supports("avx2");
  }

  Command with_kernel(const Arguments& arguments) const {
    return program(arguments).env("NVTHREADS_SIMD", GetParam());
  }
};

TEST_P(Simd, IsUsedIfTheCpuHasItAndRefusedIfNot) {
  if (cpu_has_it())
    EXPECT_EQ(json_string(statistics_of(with_kernel({"api/counter"})), "simd"), GetParam());
  else
    EXPECT_TRUE(was_refused(with_kernel({"api/counter"}).run(), {GetParam()}));
}

TEST_P(Simd, LogsEditsOfEveryShape) {
  if (!cpu_has_it()) GTEST_SKIP() << "this CPU lacks " << GetParam();
  for (const char* pages : {"tracked", "private", "shared"}) {
    SCOPED_TRACE(pages);
    remove_tree(store_);
    expect_recovery(with_kernel({"pages/pages", "edits_of_every_shape"}).env("NVTHREADS_PAGES", pages));
  }
}

TEST_P(Simd, MergesNeighbouringBytesOfDifferentThreadsExactly) {
  if (!cpu_has_it()) GTEST_SKIP() << "this CPU lacks " << GetParam();
  for (const char* pages : {"tracked", "private"}) {
    remove_tree(store_);
    expect_recovery(with_kernel({"pages/pages", "interleaved_bytes"}).env("NVTHREADS_PAGES", pages));
  }
}

INSTANTIATE_TEST_SUITE_P(, Simd, testing::Values("sse2", "avx2", "avx512"),
                         [](const auto& info) { return info.param; });

TEST_F(Pages, SharingAPageIsNotARace) {
  EXPECT_EQ(json_integer(statistics_of(play("interleaved_words", "private")), "races"), 0);
}

TEST_F(Pages, DataRacesAreAllCountedAndReportedOnce) {
  const Result result = play("data_race", "private").env("NVTHREADS_STATS", statistics_).run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_TRUE(is_one_message(result.err, {"data race"}));
  EXPECT_GT(json_integer(read_file(statistics_), "races"), 1);
}

TEST_F(Pages, WhatTheKernelWritesSurvivesACrash) {
  for (const std::string pages : {"tracked", "private", "shared"}) {
    for (const std::string thread : {"in_main", "in_a_worker"}) {
      for (const char* patch : {"0", "1"}) {
        SCOPED_TRACE(testing::Message() << pages << " pages, " << thread << ", NVTHREADS_PATCH=" << patch);
        remove_tree(store_);
        expect_recovery(program({"pages/kernel_writes", thread})
                            .env({{"NVTHREADS_PAGES", pages}, {"NVTHREADS_PATCH", patch}}));
      }
    }
  }
}

TEST_F(Pages, ASequentialFillOpensRunsOfPages) {
  constexpr int kPagesFilled = 8192;
  for (const char* pages : {"tracked", "private"}) {
    SCOPED_TRACE(pages);
    const std::string statistics = statistics_of(play("sequential_fill", pages));
    EXPECT_GE(json_integer(statistics, "log_bytes"), kPagesFilled * 64);
    EXPECT_LT(json_integer(statistics, "faults"), kPagesFilled / 8);
  }
}

TEST_F(Pages, HotOnesStopFaulting) {
  constexpr int kUpdates = 200000;
  for (const char* pages : {"tracked", "private"}) {
    SCOPED_TRACE(pages);
    const std::string statistics = statistics_of(play("steady_loop", pages));
    EXPECT_GE(json_integer(statistics, "regions"), kUpdates);
    EXPECT_GE(json_integer(statistics, "commits"), kUpdates);
    EXPECT_LT(json_integer(statistics, "faults"), 100);
  }
}

TEST_F(Pages, ScatteredOnesDoNotExhaustTheKernelsMappings) {
  constexpr int kPagesWritten = 65537;
  if (std::stoi(read_file("/proc/sys/vm/max_map_count")) > 2 * kPagesWritten)
    GTEST_SKIP() << "vm.max_map_count is too high to be reached here";
  // Its image has 8,000 extents, which can take minutes to delete from a disk that discards each one.
  std::error_code error;
  const bool fits = std::filesystem::space("/dev/shm", error).available > (2UL << 30) && !error;
  const TempDir memory(fits ? "/dev/shm" : std::filesystem::temp_directory_path());
  for (const char* pages : {"tracked", "private"}) {
    expect_recovery(play("scattered_pages", pages).env("NVTHREADS_STORE", memory / "store"));
    remove_tree(memory / "store");
  }
}

}  // namespace
}  // namespace nvtest

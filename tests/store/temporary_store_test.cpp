// The store of a program that was given none is really written, and never has a name.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class TemporaryStore : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  Command holder() const {
    return Command(dir_, {program_path("store/unaware_holder")})
        .preload()
        .env(
            {{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_LOG_SIZE", "64K"}, {"NVTHREADS_INTERVAL", "0.01"}});
  }

  // The bytes that a process has written to files without names in the state folder.
  long long unnamed_bytes(pid_t pid) const {
    long long bytes = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
      std::error_code closed;
      struct stat status = {};
      if (read_symlink(entry.path(), closed).parent_path() == state_ &&
          stat(entry.path().c_str(), &status) == 0 && status.st_nlink == 0)
        bytes += status.st_blocks * 512;
    }
    return bytes;
  }

  const std::filesystem::path state_ = dir_ / "state/nvthreads";
};

// What has no name while the program runs has none after a power failure either.
TEST_P(TemporaryStore, IsOnTheDiskWithoutANameAndGoesWithAKill) {
  Process process = holder().piped_stdin().start();
  ASSERT_TRUE(process.wait_for_output("ready\n")) << process.err();
  ASSERT_TRUE(is_empty(state_));
  EXPECT_TRUE(eventually([&] { return unnamed_bytes(process.pid()) >= 1 << 16; }));
  kill_and_reap(process);
  EXPECT_TRUE(is_empty(state_));
}

TEST_P(TemporaryStore, IsLoggedAndTruncatedLikeAnyOther) {
  // The library may warn of the region that stays open.
  ASSERT_TRUE(passed(holder().env("NVTHREADS_STATS", statistics_).run()));
  const std::string statistics = read_file(statistics_);
  EXPECT_EQ(json_string(statistics, "medium"), "file");
  EXPECT_GE(json_integer(statistics, "log_bytes"), 1 << 16);
  if (GetParam() != "shared") {
    EXPECT_GT(json_integer(statistics, "truncations"), 0);
  }
  EXPECT_TRUE(is_empty(state_));
}

// With some of these it is full from the start, and with others it fills while the program runs.
TEST_P(TemporaryStore, DoesNotStopTheProgramWhenItsFolderIsFull) {
  for (const char* size : {"4k", "64k", "1m", "5m"}) {
    const std::string script = R"(XDG_STATE_HOME=$PWD/disk "$1" run --pages )" + GetParam() + " -- " +
                               program_path("conformance/heap/reuse_across_threads");
    EXPECT_TRUE(passed(on_small_disk(size, "", script).run())) << size;
  }
}

TEST_P(TemporaryStore, IsKeptInMemoryWhenNoFolderWillDo) {
  const std::string script = R"(
    for folder in /tmp /dev/shm; do mount --bind $folder $folder; mount -o remount,bind,ro $folder; done
    XDG_STATE_HOME=/proc/missing TMPDIR=/proc/missing "$1" run --stats /dev/stdout --pages )" +
                             GetParam() + R"( -- "$0" | cat)";
  const Result result = on_small_disk("4k", "store/unaware_holder", script).run();
  EXPECT_TRUE(passed(result));
  EXPECT_EQ(json_string(result.out.substr(result.out.find('{')), "medium"), "file");
}

INSTANTIATE_TEST_SUITE_P(, TemporaryStore, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

// How a job's pages are found, copied and written.
#include <sys/stat.h>

#include <fstream>
#include <random>

#include "resume/fixture.h"
#include "support/json.h"
#include "support/mode.h"
#include "support/wait.h"

namespace nvtest {
namespace {

constexpr long long kMebibyte = 1 << 20;

bool kernel_tracks_writes() {
  static const bool tracks = [] {
    const TempDir dir;
    return json_bool(Command(dir, {command_path(), "doctor", "--json"}).run().out, "write_tracking");
  }();
  return tracks;
}

long long disk_usage_of(const std::filesystem::path& store) {
  long long usage = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(store)) {
    struct stat status {};
    if (lstat(entry.path().c_str(), &status) == 0 && entry.path().filename() != "job.library")
      usage += status.st_blocks * 512;
  }
  return usage;
}

// By NVTHREADS_TRACKING.
class SavedJob : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "auto" && !kernel_tracks_writes()) GTEST_SKIP() << "the kernel tracks no writes here";
  }

  Command saving(const std::string& program, std::vector<std::string> arguments,
                 const std::string& interval) const {
    arguments.insert(arguments.begin(), program_path("resume/saving/" + program));
    return job(dir_, arguments, interval).env("NVTHREADS_TRACKING", GetParam());
  }

  // Any write to the log of a job that has run for a while is a commit.
  void await_commits(Process& process, int count) const {
    const auto has_checked = [&] {
      return process.err().find("ab") != std::string::npos || process.err().find("ba") != std::string::npos;
    };
    ASSERT_TRUE(eventually([&] { return !process.running() || has_checked(); }));
    while (count-- > 0) {
      const auto before = last_write_time(dir_ / "store/log");
      ASSERT_TRUE(
          eventually([&] { return !process.running() || last_write_time(dir_ / "store/log") != before; }));
    }
  }

  void expect_an_end(const Command& command) const {
    write_file(dir_ / "enough", "");
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
    EXPECT_THAT(result.err, testing::HasSubstr("nvthreads: resuming"));
  }

  const TempDir dir_;
};

TEST_P(SavedJob, MissesNoWayOfWriting) {
  EXPECT_EQ(history_of(dir_, saving("hidden_writes", {GetParam() == "auto" ? "tracked" : "plain"}, "0.002")),
            "sss.");
}

TEST_P(SavedJob, IsWholeAfterAKillAtAnyPointOfACommit) {
  const Command command = saving("churn", {"48", "mixed"}, "0.002");
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int kill = 0; kill < (soaking() ? 100 : 5); ++kill) {
    Process process = command.start();
    await_commits(process, 2 + static_cast<int>(random() % 3));
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 100));
    process.signal(SIGKILL);
    const Result result = process.wait();
    ASSERT_EQ(result.signal, SIGKILL) << result;
  }
  expect_an_end(command);
}

// A control group below the test's own, with a limit on its memory.
class MemoryLimit {
 public:
  explicit MemoryLimit(long long bytes) {
    const std::string groups = "\n" + read_file("/proc/self/cgroup");
    const bool is_old = groups.find(":memory:") != std::string::npos;
    const std::string label = is_old ? ":memory:" : "\n0::";
    const size_t start = groups.find(label) + label.size();
    const std::filesystem::path path = (is_old ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup") +
                                       groups.substr(start, groups.find('\n', start) - start) + "/nvtest-" +
                                       std::to_string(std::random_device()());
    if (std::error_code error; !create_directory(path, error)) return;
    path_ = path;
    is_set_ = static_cast<bool>(std::ofstream(path / (is_old ? "memory.limit_in_bytes" : "memory.max"))
                                << bytes << std::flush);
    std::ofstream(path / (is_old ? "memory.swappiness" : "memory.swap.max")) << 0;
  }
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit() {
    if (!path_.empty()) eventually([&] { return rmdir(path_.c_str()) == 0; });
  }

  bool is_set() const { return is_set_; }
  std::string members() const { return path_ / "cgroup.procs"; }

 private:
  std::filesystem::path path_;
  bool is_set_ = false;
};

TEST_P(SavedJob, CommitsAndResumesWithFourFifthsOfAMemoryLimit) {
  const MemoryLimit limit(100 * kMebibyte);
  if (!limit.is_set()) GTEST_SKIP() << "no control group with a memory limit can be made here";
  if (Command(dir_, {"stat", "-fc%T", "."}).run().out == "tmpfs\n")
    GTEST_SKIP() << "the store would count as memory";
  const Command command =
      Command(dir_, {"sh", "-c", R"(echo $$ >"$0" && exec "$@")", limit.members(), command_path(), "run",
                     "--resume", "--store=store", "--output=out", "--interval=0.01", "--tracking", GetParam(),
                     "--", program_path("resume/saving/churn"), "80", "sweeps"});
  for (int run = 0; run < 2; ++run) {
    Process process = command.start();
    await_commits(process, 2);
    process.signal(SIGTERM);
    const Result result = process.wait();
    ASSERT_EQ(result.exit_code, kStopped) << result;
  }
  expect_an_end(command);
}

INSTANTIATE_TEST_SUITE_P(, SavedJob, testing::Values("auto", "checksums"),
                         [](const auto& info) { return info.param; });

TEST(SavedPages, AreWrittenOnceAndTakeTwiceTheirSizeAtMost) {
  const TempDir dir;
  const Command command = job(dir, {program_path("resume/saving/rewrites")}).env("NVTHREADS_STATS", "stats");
  constexpr long long kBeside = 5 * kMebibyte;
  for (const long long mebibytes : {16, 32, 32, 32, 0}) {
    ASSERT_EQ(command.run().exit_code, kStopped);
    EXPECT_LT(disk_usage_of(dir / "store"), mebibytes * kMebibyte + kBeside);
  }
  ASSERT_TRUE(command.run().ok());
  EXPECT_LT(json_integer(read_file(dir / "stats"), "log_bytes"), (3 * 16 + 1) * kMebibyte + 2 * kBeside);
}

class DamagedSlots : public testing::Test {
 protected:
  DamagedSlots() { EXPECT_EQ(command().run().exit_code, kStopped); }

  Command command() const {
    return job(dir_, {program_path("resume/saving/rewrites")}).env("NVTHREADS_REPLICA", "replica");
  }
  Result check(const std::vector<std::string>& flags = {}) const {
    Command checker(dir_, {command_path(), "check", "--replica=replica", "store"});
    for (const std::string& flag : flags) checker.arg(flag);
    return checker.run();
  }
  // Most of the file has the program's data.
  void damage(const std::string& mirror, int eighth) const {
    const std::filesystem::path file = dir_ / mirror / "job.pages";
    overwrite(file, file_size(file) / 8 * eighth, "damage");
  }

  const TempDir dir_{"/dev/shm"};
};

TEST_F(DamagedSlots, AreFoundAndRepairedByCheck) {
  EXPECT_TRUE(check().ok());
  damage("store", 3);
  damage("replica", 5);
  const Result found = check();
  EXPECT_EQ(found.exit_code, 1);
  for (const char* file : {"store/job.pages is damaged", "replica/job.pages is damaged"})
    EXPECT_THAT(found.out, testing::HasSubstr(file));
  EXPECT_TRUE(check({"--repair"}).ok());
  EXPECT_TRUE(check().ok());
}

TEST_F(DamagedSlots, AreTakenFromTheOtherMirror) {
  damage("store", 3);
  const Result result = command().run();
  EXPECT_EQ(result.exit_code, kStopped) << result;
  EXPECT_THAT(result.err, testing::ContainsRegex("repaired [^\n]*job.pages"));
}

TEST_F(DamagedSlots, ComeBackIfTheirFileIsLost) {
  for (const char* lost : {"store/job.pages", "replica/job.pages", "replica"}) {
    remove_tree(dir_ / lost);
    EXPECT_EQ(command().run().exit_code, kStopped) << lost;
    EXPECT_TRUE(check().ok()) << lost;
  }
}

TEST_F(DamagedSlots, StopTheJobIfBothMirrorsHaveThem) {
  damage("store", 4);
  damage("replica", 4);
  const Result result = command().run();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, testing::HasSubstr("job.pages is damaged"));
}

}  // namespace
}  // namespace nvtest

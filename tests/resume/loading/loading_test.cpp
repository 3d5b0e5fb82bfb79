// A resumed job runs while its memory is being loaded. With --load demand, that lasts until the job needs it
// all.
#include "resume/fixture.h"
#include "support/wait.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Command use_of_memory(const TempDir& dir, const std::string& way, const std::string& load = "demand") {
  return job(dir, {program_path("resume/loading/uses"), way}).env("NVTHREADS_LOAD", load);
}

class UnloadedMemory : public testing::TestWithParam<std::string> {
 protected:
  static std::string history() { return GetParam() == "stop" || GetParam() == "mem" ? "ss." : "s."; }

  const TempDir dir_;
};

TEST_P(UnloadedMemory, BehavesAsIfItWereThere) {
  EXPECT_EQ(history_of(dir_, use_of_memory(dir_, GetParam())), history());
  EXPECT_EQ(exists(dir_ / "ran"), GetParam() == "spawn" || GetParam() == "exec");
}

INSTANTIATE_TEST_SUITE_P(, UnloadedMemory,
                         testing::Values("parts", "fork", "vfork", "spawn", "exec", "mincore", "mem", "maps",
                                         "aio", "many_mappings", "stop", "exit"),
                         [](const auto& each) { return each.param; });

TEST(LoadingJob, NeedsNoPrivilegeAndNoPatches) {
  const TempDir dir;
  Command command = use_of_memory(dir, "parts").env("NVTHREADS_PATCH", "0");
  EXPECT_EQ(history_of(dir, command.as_ordinary_user().under_docker_filter()), "s.");
}

TEST(LoadingJob, GoesOnFromTheSameCommitAfterAKill) {
  const TempDir dir;
  EXPECT_EQ(history_of(dir, use_of_memory(dir, "kill")), "sk.");
  EXPECT_EQ(read_file(dir / "out"), "once\n");
}

TEST(LoadingJob, ItsThreadsMayRaceTheLoader) {
  const TempDir dir;
  EXPECT_EQ(history_of(dir, job(dir, {program_path("resume/loading/racing")})), "sss.");
}

TEST(LoadingJob, ARequestedCommitWaitsForTheRestWhichTheStatusShows) {
  const TempDir dir;
  const Command command = use_of_memory(dir, "nothing");
  ASSERT_EQ(command.run().exit_code, kStopped);
  const Process process = command.start();
  ASSERT_TRUE(eventually([&] { return process.err().find("running\n") != std::string::npos; }));
  const Command status(dir, {command_path(), "status", "store"});
  EXPECT_THAT(status.run().out, HasSubstr("still being loaded"));
  const Result result = Command(dir, {command_path(), "commit", "store"}).run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(status.run().out, Not(HasSubstr("still being loaded")));
}

class DamagedBacklog : public testing::Test {
 protected:
  // Stops the job, and changes a bit in the first page of its last area.
  void stop_and_damage(const Command& command) {
    const Result result = command.run();
    ASSERT_EQ(result.exit_code, kStopped) << result;
    sound_ = damaged_ = read_file(pages_);
    constexpr uint64_t kFirst = 0x5a5a000000000000 + (uint64_t{47} << 22);
    const uint64_t words[] = {kFirst, kFirst + 8, kFirst + 16, kFirst + 24, kFirst + 32};
    const size_t page = sound_.find(std::string_view(reinterpret_cast<const char*>(&words[0]), sizeof words));
    ASSERT_NE(page, std::string::npos);
    damaged_[page] ^= 1;
    write_file(pages_, damaged_);
  }

  std::string failure(const Command& command) const {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.err, HasSubstr("job.pages is damaged"));
    EXPECT_TRUE(read_file(pages_) == damaged_);
    return result.err;
  }

  const TempDir dir_;
  const std::filesystem::path pages_ = dir_ / "store/job.pages";
  std::string sound_;
  std::string damaged_;
};

TEST_F(DamagedBacklog, StopsTheThreadThatNeedsItAndKeepsTheStore) {
  const Command command = use_of_memory(dir_, "last_area");
  stop_and_damage(command);
  EXPECT_THAT(failure(command), AllOf(HasSubstr("running\n"), Not(HasSubstr("used\n"))));
  EXPECT_THAT(failure(use_of_memory(dir_, "last_area", "first")), Not(HasSubstr("running\n")));
  write_file(pages_, sound_);
  EXPECT_EQ(history_of(dir_, command), ".");
}

TEST_F(DamagedBacklog, IsFoundInTheBackgroundByDefault) {
  const Command command = job(dir_, {program_path("resume/loading/uses"), "nothing"});
  stop_and_damage(command);
  EXPECT_THAT(failure(command), HasSubstr("nvthreads: resuming "));
}

TEST_F(DamagedBacklog, IsRepairedFromAReplica) {
  const Command command = use_of_memory(dir_, "last_area").env("NVTHREADS_REPLICA", "replica");
  stop_and_damage(command);
  const Result result = command.run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("job.pages"), HasSubstr("used\n")));
}

}  // namespace
}  // namespace nvtest

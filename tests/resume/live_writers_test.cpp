// Other programs that write to a job's files while it runs, or while it is being rolled back.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include <atomic>
#include <thread>

#include "resume/steps_fixture.h"
#include "support/descriptor.h"

namespace nvtest {
namespace {

using testing::HasSubstr;

class LiveWriters : public Resume {
 protected:
  Descriptor open_file(const std::string& name, int flags) const {
    return Descriptor(or_throw(open((dir_ / "job" / name).c_str(), flags | O_CLOEXEC, 0600), name));
  }

  // Each run takes its line out again, while `add` appends as fast as it can.
  template <class Add>
  void expect_no_loss(Add add) const {
    std::atomic<bool> is_done = false;
    long count = 0;
    std::thread writer([&] {
      for (; !is_done; ++count) add();
    });
    const Command command = steps("add=ours die");
    for (int run = 0; run < 8; ++run) EXPECT_EQ(command.run().signal, SIGKILL);
    is_done = true;
    writer.join();
    spare();
    finish(command);
    const std::string text = file("results");
    EXPECT_EQ(std::ranges::count(text, '+'), count);
    EXPECT_EQ(text.size(), count + 5);
    EXPECT_TRUE(text.ends_with("ours\n"));
  }

  // The step "touch" makes the job look at what has happened to the file.
  void expect_refusal_after(const std::string& list, const std::function<void()>& work) const {
    const Command command = steps(list + " await touch die");
    if (list.ends_with("stop")) stop(command);
    EXPECT_EQ(meanwhile(command, work).signal, SIGKILL);
    spare();
    EXPECT_THAT(refusal(command),
                HasSubstr("another program has written to " + (dir_ / "job/input").string()));
    EXPECT_EQ(file("input"), "One Two Six ");
    write_file(dir_ / "job/input", "");
    finish(command);
    EXPECT_EQ(file("input"), "One two Six ");
  }

  char* map_input() const {
    void* memory = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, open_file("input", O_RDWR).get(), 0);
    if (memory == MAP_FAILED) throw std::runtime_error("mmap");
    return static_cast<char*>(memory);
  }
};

TEST_F(LiveWriters, ThatKeepALogOpenLoseNothing) {
  struct statfs system {};
  ASSERT_EQ(statfs(dir_.path().c_str(), &system), 0);
  if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC)
    GTEST_SKIP() << "this file system cannot take blocks out of a file";
  const Descriptor log = open_file("results", O_WRONLY | O_CREAT | O_APPEND);
  expect_no_loss([&] { or_throw(write(log.get(), "+", 1), "write"); });
}

TEST_F(LiveWriters, ThatOpenItForEachLineLoseNothing) {
  expect_no_loss(
      [&] { or_throw(write(open_file("results", O_WRONLY | O_CREAT | O_APPEND).get(), "+", 1), "write"); });
}

TEST_F(LiveWriters, ToAFileThatWasMappedAtTheCommitAreSeen) {
  expect_refusal_after("map stop", [&] { overwrite(dir_ / "job/input", 4, "T"); });
}

TEST_F(LiveWriters, ToAFileThatHasBeenMappedSinceAreSeen) {
  expect_refusal_after("map", [&] { overwrite(dir_ / "job/input", 4, "T"); });
}

TEST_F(LiveWriters, ThroughMappingsOfTheirOwnAreSeen) {
  expect_refusal_after("map stop", [&] {
    char* memory = map_input();
    memory[4] = 'T';
    munmap(memory, 1);
  });
}

TEST_F(LiveWriters, ThatStillHaveTheFileMappedKeepTheirBytes) {
  char* memory = map_input();
  const Command command = steps("map stop touch die");
  stop_and_kill(command);
  memory[4] = 'T';
  EXPECT_THAT(refusal(command), HasSubstr("which the job has mapped"));
  EXPECT_EQ(file("input"), "One Two Six ");
  munmap(memory, 1);
}

TEST_F(LiveWriters, AreNeitherReadersNorTheJobItself) {
  const Command command = steps("map stop await remap touch nap nap die");
  stop(command);
  EXPECT_EQ(meanwhile(command, [&] { file("input"); }).signal, SIGKILL);
  spare();
  finish(command);
  EXPECT_EQ(file("input"), "Ooe two Six ");
}

TEST_F(LiveWriters, LongAfterTheJobHasMappedAFileAndDiedAreSeenToo) {
  const Command command = steps("map die");
  let_die(command);
  overwrite(dir_ / "job/input", 4, "T");
  last_write_time(dir_ / "job/input", last_write_time(dir_ / "job/input") + std::chrono::hours(1));
  EXPECT_THAT(refusal(command), HasSubstr("another program has written to"));
  EXPECT_EQ(file("input"), "One Two six ");
}

}  // namespace
}  // namespace nvtest

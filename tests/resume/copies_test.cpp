// Jobs that go on from a replica, or with copies of their files.
#include <set>

#include "features/resume/calls/aliases.h"
#include "resume/steps_fixture.h"

namespace nvtest {
namespace {

using testing::HasSubstr;
namespace fs = std::filesystem;

class JobCopies : public Resume {
 protected:
  Command replicated(const std::string& list) const {
    return steps(list).env("NVTHREADS_REPLICA", "replica");
  }
  void lose_store() const { remove_tree(dir_ / "job/steps.nvstore"); }
  // Once the job has been taken back, it fails at the step "need".
  void kill_and_roll_back(const Command& command, bool loses_store) const {
    write_file(dir_ / "job/needed", "");
    stop_and_kill(command);
    fs::remove(dir_ / "job/needed");
    if (loses_store) lose_store();
    EXPECT_EQ(command.run().exit_code, 3);
  }
  std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : fs::directory_iterator(dir_ / "job")) found.insert(entry.path().filename());
    return found;
  }
};

TEST_F(JobCopies, AReplicaStandsInForALostStore) {
  const Command command = replicated("remember a stop b add=once create publish remove die");
  stop_and_kill(command);
  lose_store();
  finish(command);
  EXPECT_EQ(file("out") + file("results"), "a\nb\nonce\n");
  EXPECT_FALSE(exists(dir_ / "job/replica"));
}

TEST_F(JobCopies, AReplicaBringsARemovedFileBackWithItsOtherNames) {
  fs::create_hard_link(dir_ / "job/input", dir_ / "elsewhere");
  kill_and_roll_back(replicated("stop need remove die"), true);
  EXPECT_TRUE(fs::equivalent(dir_ / "job/input", dir_ / "elsewhere"));
}

TEST_F(JobCopies, AReplicaThatWasLostGetsTheUndoLogAgain) {
  const Command command = replicated("stop stop add=once die");
  stop(command);
  remove_tree(dir_ / "job/replica/undo");
  stop_and_kill(command);
  lose_store();
  finish(command);
  EXPECT_EQ(file("results"), "once\n");
}

TEST_F(JobCopies, AStoreWithoutAnUndoLogIsRefused) {
  const Command command = steps("stop add=once die");
  stop_and_kill(command);
  remove_tree(dir_ / "job/steps.nvstore/undo");
  EXPECT_THAT(refusal(command), HasSubstr("it has lost " + (dir_ / "job/steps.nvstore/undo").string()));
  EXPECT_EQ(file("results"), "once\n");
}

TEST_F(JobCopies, ABackupIsRefused) {
  stop(steps("stop"));
  EXPECT_THAT(refusal(Command(dir_, {command_path(), "backup", "job/steps.nvstore", "backup"})),
              HasSubstr("holds a job"));
  EXPECT_FALSE(exists(dir_ / "backup"));
}

TEST_F(JobCopies, SnapshotsAndRestoresAreRefused) {
  stop(steps("stop"));
  for (const char* command : {"snapshot", "restore"})
    EXPECT_THAT(refusal(Command(dir_, {command_path(), command, "job/steps.nvstore", "name"})),
                HasSubstr("holds a job"));
}

TEST_F(JobCopies, ARemovedFileKeepsItsOtherNamesIfTheStoreIsOnAnotherFileSystem) {
  const TempDir other("/dev/shm");
  fs::create_hard_link(dir_ / "job/input", dir_ / "elsewhere");
  const Command command = steps("stop need remove list die").env("NVTHREADS_STORE", other / "store");
  kill_and_roll_back(command, false);
  EXPECT_TRUE(fs::equivalent(dir_ / "job/input", dir_ / "elsewhere"));
  write_file(dir_ / "job/needed", "");
  finish(command);
  EXPECT_EQ(names(), (std::set<std::string>{"needed", "out", "spared", "steps"}));
}

TEST_F(JobCopies, FilesKeepTheirNumbersOnAnotherFileSystem) {
  const TempDir other("/dev/shm");
  const std::string line = "--output out -- ./steps numbers stop numbers list stop numbers list";
  stop(shell(line));
  ASSERT_TRUE(Command(dir_, {"mv", "job", other / "job"}).run().ok());
  stop(shell(line, other / "job"));
  finish(shell(line, other / "job"));
}

TEST(FileAliases, GiveNoTwoFilesTheSameNumbers) {
  nv::resume::Aliases<8> aliases;
  const std::pair<ino_t, ino_t> wanted[] = {{2, 3}, {1, 2}, {5, 6}, {6, 5}, {7, 7}};
  for (const auto& [real, shown] : wanted) aliases.add({1, real}, {1, shown});
  aliases.sort();
  std::vector<ino_t> shown;
  for (ino_t real = 1; real <= 7; ++real) shown.push_back(aliases({1, real}).number);
  EXPECT_EQ(shown, (std::vector<ino_t>{2, 3, 1, 4, 6, 5, 7}));
}

}  // namespace
}  // namespace nvtest

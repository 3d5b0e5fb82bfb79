// NVTHREADS_FILES: forked processes that map a file each for itself, and daemons.
#include "files/fixture.h"

namespace nvtest {
namespace {

class MappedFileKin : public MappedPolicyFixture {
 protected:
  MappedFileKin() { write_file(dir_ / "data", "old"); }

  // Returns its messages, once every process has gone.
  std::string play(const std::string& name) const {
    return Command(dir_, {"sh", "-c", "(LD_PRELOAD=$0 exec $1 $2 2>&1) | cat", library_path(),
                          program_path("files/kin"), name})
        .env("NVTHREADS_FILES", "data")
        .env(settings_)
        .run()
        .out;
  }
  std::string recovered() const {
    if (exists(dir_ / "store")) {
      EXPECT_TRUE(ran_quietly(tool({"recover", "store"})));
    }
    return read_file(dir_ / "data");
  }
};

TEST_P(MappedFileKin, WorkersMapItThemselvesAndTheirParentJoinsThem) {
  EXPECT_THAT(play("join"), testing::HasSubstr("is not failure-atomic"));
  EXPECT_EQ(recovered(), "few");
}

TEST_P(MappedFileKin, ItIsAtomicAgainOnceTheWorkersHaveUnmappedIt) {
  EXPECT_TRUE(is_one_message(play("before-and-after"), {"data", "is not failure-atomic"}));
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileKin, WorkersShareWhatTheirParentMapsAfterTheFork) {
  EXPECT_EQ(play("pool-first"), "");
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileKin, ALoneForkedServerKeepsItAtomic) {
  EXPECT_EQ(play("lone"), "");
  EXPECT_TRUE(exists(dir_ / "store"));
  EXPECT_EQ(recovered(), "old");
}

TEST_P(MappedFileKin, ADaemonHoldsWhatItsParentHadMapped) {
  EXPECT_EQ(play("ending-daemon"), "");
  EXPECT_EQ(read_file(dir_ / "data"), "new");
}

TEST_P(MappedFileKin, ADaemonsRegionsCommitInTheBackground) {
  Process parent = Command(dir_, {program_path("files/kin"), "killed-daemon"})
                       .env({{"LD_PRELOAD", library_path()}, {"NVTHREADS_FILES", "data"}})
                       .env(settings_)
                       .piped_stdin()
                       .start();
  ASSERT_TRUE(parent.wait().ok());
  ASSERT_TRUE(eventually([&] { return parent.out() == "unlocked\n"; })) << parent.err();
  ASSERT_EQ(parent.err(), "");
  EXPECT_TRUE(eventually([&] {
    for (const char* copy : {"backup", "extracted"}) remove_tree(dir_ / copy);
    create_directory(dir_ / "extracted");
    return tool({"backup", "store", "backup"}).ok() &&
           tool({"recover", "--extract", "extracted", "backup"}).ok() && exists(dir_ / "extracted/data") &&
           read_file(dir_ / "extracted/data") == "new";
  }));
  parent.close_input();
  EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileKin, TheDaemonOfAThreadedParentWritesItWhenASignalEndsIt) {
  EXPECT_TRUE(is_one_message(play("daemon"), {"daemon()", "SIGKILL"}));
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileKin, GlobsThatMatchedNoMappingAreReportedByTheProgramAlone) {
  const std::string program = program_path("files/kin");
  const Result result = tool({"run", "--files=typo", "--", program, "nothing"});
  EXPECT_TRUE(result.ok() && is_one_message(result.err, {"NVTHREADS_FILES", "typo"})) << result;
  EXPECT_TRUE(
      ran_quietly(tool({"run", "--files=data", "--", "sh", "-c", "$0 nothing; $0 lone; :", program})));
}

INSTANTIATE_TEST_SUITE_P(, MappedFileKin, kMappedPolicies, name_of_mapped_policy);

}  // namespace
}  // namespace nvtest

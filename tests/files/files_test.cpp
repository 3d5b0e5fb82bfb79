// NVTHREADS_FILES: what a program sees of a mapped file, when the file gets it, and what is refused.
#include <sys/xattr.h>

#include "files/fixture.h"
#include "support/features.h"
#include "support/json.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

template <class Base>
class WithOldFile : public Base {
 protected:
  WithOldFile() { write_file(this->dir_ / "data", "old"); }

  Command scene(const std::string& name) const { return this->kept("scenes", {name}); }
  std::string data() const { return read_file(this->dir_ / "data"); }
  void crash(const std::string& name = "crash") const {
    const Result result = scene(name).run();
    ASSERT_TRUE(result.signal == SIGKILL && result.err.empty()) << result;
  }
};
using MappedFile = WithOldFile<MappedPolicyFixture>;
using MappedFileRecovery = WithOldFile<MappedFixture>;
using MappedFileSettings = WithOldFile<MappedFixture>;

TEST_P(MappedFile, EveryCallGivesWhatItGivesWithoutTheLibrary) {
  for (const std::string seed : {"1", "2"}) {
    const std::string wanted = output_of(native("medley", {"plain" + seed, seed}));
    EXPECT_TRUE(output_of(kept("medley", {"data" + seed, seed})) == wanted);
    EXPECT_TRUE(read_file(dir_ / ("data" + seed)) == read_file(dir_ / ("plain" + seed)));
  }
  EXPECT_TRUE(exists(dir_ / "store"));
}

TEST_P(MappedFile, FollowsOneInstructionThroughChangesOfMappingsAndSizes) {
  EXPECT_TRUE(was_killed(native("sites", {"plain1", "plain2"}).run()));
  EXPECT_TRUE(was_killed(kept("sites", {"data1", "data2"}).run()));
  EXPECT_TRUE(ran_quietly(tool({"recover", "store"})));
  for (const std::string number : {"1", "2"})
    EXPECT_TRUE(read_file(dir_ / ("data" + number)) == read_file(dir_ / ("plain" + number))) << number;
}

TEST_P(MappedFile, IsCompleteAfterAnExitAndLeavesTheStoreEmpty) {
  output_of(scene("commit"));
  EXPECT_EQ(data(), "new");
  EXPECT_EQ(file_size(dir_ / "store/heap"), 0);
}

TEST_P(MappedFile, IsRecoveredByTheNextOpen) {
  crash();
  EXPECT_EQ(data(), "old");
  EXPECT_EQ(output_of(scene("show")), "new\n");
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFile, IsRecoveredForTheParentOfAChildThatCrashed) {
  EXPECT_EQ(output_of(scene("supervise")), "new\n");
}

TEST_P(MappedFile, IsWrittenBackAtTheEndOfTheRegionThatClosesIt) {
  const Result crashed = scene("close").run();
  EXPECT_TRUE(was_killed(crashed));
  EXPECT_EQ(crashed.out, "new");
  write_file(dir_ / "data", "theirs");
  EXPECT_EQ(output_of(scene("show")), "theirs\n");
}

TEST_P(MappedFile, GetsNothingOfARegionThatIsOpenAtTheExit) {
  EXPECT_TRUE(ran_quietly(scene("exit").run()));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFile, GetsAllThatWasSyncedAndNoMore) {
  for (const char* name : {"two", "misname", "condition"}) {
    write_file(dir_ / "data", "old");
    crash(name);
    EXPECT_EQ(output_of(scene("show")), "new\n") << name;
  }
}

TEST_F(MappedFileRecovery, LeavesAFileThatIsOnlyReadThroughItsMappingToTheProgram) {
  EXPECT_THAT(scene("read").run().err, HasSubstr("making a read-only shared mapping writable is refused"));
  EXPECT_EQ(data(), "new");
}

TEST_F(MappedFileRecovery, WritesAFileThatTheProgramHasMadeReadOnly) {
  output_of(scene("protect").as_ordinary_user());
  EXPECT_EQ(data(), "new");
  EXPECT_EQ(fs::status(dir_ / "data").permissions(), fs::perms::owner_read);
}

TEST_F(MappedFileRecovery, KeepsTheOnlyNameThatItKnows) {
  EXPECT_THAT(scene("names").run().err, HasSubstr("removing one of several names is refused"));
  EXPECT_EQ(read_file(dir_ / "other"), "new");
}

TEST_F(MappedFileRecovery, ReachesAFileThatNoLongerMatches) {
  crash("rotate");
  EXPECT_EQ(output_of(Command(
                dir_, {command_path(), "run", "--files=data", "--store=store", "--", "cat", "rotated"})),
            "new");
}

TEST_F(MappedFileRecovery, FindsTheStoreOfAnotherProgramThatCrashed) {
  const TempDir dir;
  write_file(dir / "data", "old");
  if (setxattr((dir / "data").c_str(), "user.tried", "", 0, 0) != 0) GTEST_SKIP() << "no extended attributes";
  const auto run = [&](const std::string& program, const std::string& argument) {
    return Command(dir, {command_path(), "run", "--files=data", "--", program, argument}).run();
  };
  ASSERT_TRUE(was_killed(run(program_path("files/scenes"), "crash")));
  EXPECT_EQ(run("cat", "data").out, "new");
  EXPECT_EQ(listxattr((dir / "data").c_str(), nullptr, 0), sizeof "user.tried");
}

TEST_F(MappedFileRecovery, ExtractingNeverWritesTheFileItself) {
  crash();
  create_directory(dir_ / "out");
  EXPECT_TRUE(tool({"recover", "--extract", "out", "store"}).ok());
  EXPECT_EQ(read_file(dir_ / "out/data") + data(), "newold");
}

TEST_F(MappedFileSettings, AScriptHasOneStoreWhereverItGoesAndEmptiesItOnce) {
  create_directory(dir_ / "inner");
  write_file(dir_ / "inner/data", "old");
  crash();
  const Result result = tool({"run", "--files=inner/data", "--store=store", "--fresh", "--", "bash", "-c",
                              "(cd inner; $0 crash); cat inner/data", program_path("files/scenes")});
  EXPECT_EQ(result.out, "new") << result;
  EXPECT_EQ(output_of(scene("show")), "old\n");
}

TEST_P(MappedFile, IsWrittenBackBeforeAnExec) { EXPECT_EQ(output_of(scene("exec")), "new"); }

TEST_P(MappedFile, IsFollowedThroughRenames) {
  crash("rename");
  EXPECT_TRUE(tool({"recover", "store"}).ok());
  EXPECT_EQ(read_file(dir_ / "second/moved"), "new");
}

TEST_P(MappedFile, HasItsContentsBeforeARegionRenamesIt) {
  crash("publish");
  EXPECT_EQ(output_of(scene("show")), "new\n");
}

TEST_P(MappedFile, DoesNotComeBackOnceRemoved) {
  crash("replace");
  EXPECT_EQ(output_of(scene("show")), "old\n");
}

TEST_P(MappedFile, KeepsItsRecordLocks) { output_of(scene("lock")); }

TEST_P(MappedFile, KeepsItsRecordLocksThroughAnExec) {
  output_of(scene("exec-locked"));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFile, IsKeptFromOtherProcessesByName) {
  const Result result = scene("fork").env("NVTHREADS_WAIT", "0.05").run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("data2 is not failure-atomic"), HasSubstr("another process has mapped")));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFile, RefusesByNameWhatCannotStayCoherent) {
  const Result result = scene("refusals").run();
  EXPECT_TRUE(result.ok()) << result;
  for (const char* what : {"after a read-only one", "program's choosing", "mprotect", "cannot grow beyond",
                           "sendfile", "rename or link", "exec is refused"})
    EXPECT_THAT(result.err, HasSubstr(what));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFile, ServesOrRefusesTheRarerCalls) {
  const Result result = scene("rare").run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_EQ(data(), "New");
}

INSTANTIATE_TEST_SUITE_P(, MappedFile, kMappedPolicies, name_of_mapped_policy);

TEST_F(MappedFileRecovery, CommitsAndAbortsTogetherWithNamedMemory) {
  remove(dir_ / "data");
  EXPECT_EQ(kept("named", {"3", "crash"}).run().signal, SIGKILL);
  EXPECT_EQ(output_of(kept("named", {"2"})), "3 crashed\n");
  const Result aborted = kept("named", {"2", "abort"}).run();
  EXPECT_EQ(aborted.exit_code, 1);
  EXPECT_THAT(aborted.err, HasSubstr("it has mapped, renamed or removed a file"));
  EXPECT_EQ(output_of(kept("named", {"0"})), "5 crashed\n");
  EXPECT_EQ(json_integer(tool({"inspect", "--json", "store"}).out, "blocks"), 2)
      << "old copies are not freed";
}

TEST_F(MappedFileRecovery, ARestoreIsRefusedAndASnapshotGivesTheFileAsItWas) {
  fs::remove(dir_ / "data");
  EXPECT_EQ(kept("named", {"3", "crash"}).run().signal, SIGKILL);
  EXPECT_TRUE(ran_quietly(tool({"snapshot", "store", "three"})));
  EXPECT_EQ(output_of(kept("named", {"2"})), "3 crashed\n");
  EXPECT_TRUE(was_refused(tool({"restore", "store", "three"}), {"NVTHREADS_FILES", "backup --snapshot"}));
  EXPECT_TRUE(ran_quietly(tool({"backup", "--snapshot", "three", "store", "copy"})));
  create_directory(dir_ / "old");
  EXPECT_TRUE(ran_quietly(tool({"recover", "--extract", "old", "copy"})));
  EXPECT_EQ(read_file(dir_ / "old/data"), std::string("\3\0\0\0\0\0\0\0", 8));
  EXPECT_EQ(output_of(kept("named", {"0"})), "5 clean\n");
}

TEST_F(MappedFileRecovery, TheToolsShowCheckAndRecoverIt) {
  crash();
  const std::string report = tool({"inspect", "--json", "store"}).out;
  EXPECT_EQ(json_string(report, "files/0/path"), (dir_ / "data").string());
  EXPECT_EQ(json_integer(report, "files/0/size"), 3);
  EXPECT_TRUE(tool({"check", "store"}).ok());
  EXPECT_TRUE(tool({"gc", "--free", "store"}).ok());
  EXPECT_EQ(json_string(tool({"recover", "--json", "store"}).out, "written/0"), (dir_ / "data").string());
  EXPECT_EQ(data(), "new");
  // Even contents that the store knows are now the user's own.
  write_file(dir_ / "data", "old");
  EXPECT_EQ(output_of(scene("show")), "old\n");
}

TEST_F(MappedFileRecovery, RefusesAFileThatSomethingElseHasChanged) {
  crash();
  for (const std::string theirs : {"odd", "ol", "old and more"}) {
    write_file(dir_ / "data", theirs);
    for (const Result& result : {scene("show").run(), tool({"recover", "store"})}) {
      EXPECT_EQ(result.exit_code, 1) << result;
      EXPECT_THAT(result.err, HasSubstr("something else has changed " + (dir_ / "data").string()));
    }
    EXPECT_EQ(data(), theirs);
  }
  write_file(dir_ / "data", "old");
  EXPECT_EQ(output_of(scene("show")), "new\n");
}

TEST_F(MappedFileRecovery, RefusesAtTheExitAFileThatChangedMeanwhile) {
  Process process = scene("wait").piped_stdin().start();
  ASSERT_TRUE(process.wait_for_output("open"));
  write_file(dir_ / "data", "odd");
  process.close_input();
  const Result result = process.wait();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, HasSubstr("something else has changed"));
  EXPECT_EQ(data(), "odd");
}

TEST_F(MappedFileRecovery, ExtractsAFileThatIsMissingWithoutOverwritingAnother) {
  crash();
  remove(dir_ / "data");
  EXPECT_THAT(kept("journal", {"alone", "data", "1"}).run().err, HasSubstr("--extract"));
  EXPECT_FALSE(exists(dir_ / "data"));
  EXPECT_EQ(tool({"recover", "--extract", "out", "store"}).exit_code, 2);
  create_directory(dir_ / "out");
  write_file(dir_ / "out/data", "precious");
  EXPECT_EQ(tool({"recover", "--extract", "out", "store"}).exit_code, 1);
  EXPECT_EQ(read_file(dir_ / "out/data"), "precious");
  EXPECT_TRUE(tool({"recover", "--extract", ".", "store"}).ok());
  EXPECT_EQ(output_of(scene("show")), "new\n");
}

TEST_F(MappedFileRecovery, ACopyOfTheDirectoryRecoversItsOwnFile) {
  crash();
  create_directory(dir_ / "copy");
  output_of(Command(dir_, {"cp", "-r", "--sparse=always", "data", "store", "copy"}));
  EXPECT_TRUE(tool({"recover", "copy/store"}).ok());
  EXPECT_EQ(read_file(dir_ / "copy/data"), "new");
  EXPECT_EQ(data(), "old");
}

TEST_F(MappedFileRecovery, ABackupGivesTheFileAndLeavesTheRunningProgramsAlone) {
  Process process = scene("wait").piped_stdin().start();
  ASSERT_TRUE(process.wait_for_output("open"));
  ASSERT_TRUE(tool({"backup", "store", "backup"}).ok());
  create_directory(dir_ / "out");
  output_of(
      Command(dir_, {command_path(), "recover", "--extract", "out", "backup"}).env("NVTHREADS_WAIT", "0"));
  EXPECT_EQ(read_file(dir_ / "out/data"), "new");
  EXPECT_EQ(data(), "old");
  process.close_input();
  EXPECT_TRUE(process.wait().ok());
  EXPECT_EQ(data(), "new");
}

TEST_F(MappedFileRecovery, TheReplicaStandsInForALostStore) {
  settings_["NVTHREADS_REPLICA"] = "replica";
  crash();
  remove_tree(dir_ / "store");
  EXPECT_EQ(scene("show").run().out, "new\n");
  write_file(dir_ / "data", "old");
  output_of(scene("commit"));
  EXPECT_EQ(data(), "new");
}

TEST_F(MappedFileRecovery, DamageInTheStoreNeverReachesTheFile) {
  crash();
  ASSERT_TRUE(tool({"gc", "--free", "store"}).ok());
  fs::resize_file(dir_ / "store/heap.sums", 0);
  const Result result = scene("show").run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, HasSubstr("damaged"));
  EXPECT_EQ(data(), "old");
}

TEST_F(MappedFileRecovery, TheReleasedLayoutStillRecovers) {
  output_of(Command(dir_, {"tar", "-xz"}).stdin_from(source_dir() / "tests/fixtures/format-2-file.tar.gz"));
  EXPECT_EQ(output_of(scene("show")), "new\n");
}

TEST_F(MappedFileSettings, GlobsChooseTheFiles) {
  create_directories(dir_ / "a/b");
  create_directory_symlink("a/b", dir_ / "link");
  const std::pair<std::string, bool> cases[] = {{"*.db", true},
                                                {"x1.db", true},
                                                {"::none:a/b/x?.db", true},
                                                {"a/*/x[0-9].*", true},
                                                {"link/*", true},
                                                {"./a/b/x1.db", true},
                                                {(dir_ / "link/x1.db").string(), true},
                                                {"a/*.db", false},
                                                {"*.d", false},
                                                {"b/x1.db", false},
                                                {"x[!0-9].db", false},
                                                {"x\\?.db", false}};
  for (const auto& [globs, matches] : cases) {
    write_file(dir_ / "a/b/x1.db", "old");
    EXPECT_EQ(scene("a/b/x1.db").env("NVTHREADS_FILES", globs).run().signal, SIGKILL);
    EXPECT_EQ(read_file(dir_ / "a/b/x1.db"), matches ? "old" : "new") << globs;
  }
}

TEST_F(MappedFileSettings, AProgramThatMapsNothingMakesNoStore) {
  EXPECT_EQ(output_of(scene("show")), "old\n");
  EXPECT_FALSE(exists(dir_ / "store"));
}

TEST_F(MappedFileSettings, AScriptLeavesTheDefaultStoreToItsProgram) {
  const std::string program = program_path("files/scenes");
  const Result result =
      tool({"run", "--files", "data", "--", "sh", "-c", "$0 crash; $0 show; true", program});
  EXPECT_EQ(result.out, "new\n") << result;
  EXPECT_TRUE(exists(dir_ / "scenes.nvstore"));
}

TEST_F(MappedFileSettings, FreshGivesUpWhatTheStoreHolds) {
  crash();
  write_file(dir_ / "data", "odd");
  output_of(scene("commit").env("NVTHREADS_FRESH", "1"));
  EXPECT_EQ(data(), "new");
}

TEST_F(MappedFileSettings, WhatCannotBeCombinedIsRefused) {
  std::vector<Result> results = {scene("commit").env("NVTHREADS_PERSIST", "heap").run(),
                                 scene("commit").env("NVTHREADS_PERSIST", "none").run(),
                                 tool({"crashtest", "--files", "data", "--check", "true", "--", "true"})};
  if (has_feature("views")) results.push_back(scene("commit").env("NVTHREADS_VIEWS", "auto").run());
  for (const Result& result : results) {
    EXPECT_FALSE(result.ok());
    EXPECT_THAT(result.err, AllOf(HasSubstr("NVTHREADS_FILES"), HasSubstr("cannot be combined")));
  }
  EXPECT_EQ(data(), "old");
}

}  // namespace
}  // namespace nvtest

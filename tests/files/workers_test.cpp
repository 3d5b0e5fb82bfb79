// NVTHREADS_FILES: forked children share a held file with their parent.
#include "files/fixture.h"

namespace nvtest {
namespace {

class MappedFileWorkers : public MappedPolicyFixture {
 protected:
  MappedFileWorkers() { write_file(dir_ / "data", "old"); }

  Command scene(const std::string& name) const { return kept("workers", {name}); }
  std::string data() const { return read_file(dir_ / "data"); }
  std::string recovered() const {
    EXPECT_TRUE(ran_quietly(tool({"recover", "store"})));
    return data();
  }
  std::string after_crash(const std::string& name) const {
    const Result result = scene(name).run();
    EXPECT_TRUE(was_killed(result) && result.err.empty()) << result;
    return recovered();
  }
  // The pipe ends only when the child that outlives its parent has gone too.
  Result with_orphan(const std::string& name) const {
    std::string command = "LD_PRELOAD=$0 $1 " + name + " 2>&1 | cat";
    return Command(dir_, {"sh", "-c", command, library_path(), program_path("files/workers")})
        .env("NVTHREADS_FILES", "data")
        .env(settings_)
        .run();
  }
};

TEST_P(MappedFileWorkers, FillItTogetherWithTheirParent) {
  output_of(scene("fill"));
  std::string wanted(4 << 20, ' ');
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = "abcde"[i % 5];
  EXPECT_TRUE(data() == wanted);
}

TEST_P(MappedFileWorkers, APythonPoolFillsIt) {
  const char* script =
      "import mmap, multiprocessing\n"
      "file = open('data', 'r+b')\n"
      "shared = mmap.mmap(file.fileno(), 0)\n"
      "def work(index): shared[index] = b'new'[index]\n"
      "with multiprocessing.get_context('fork').Pool(2) as pool: pool.map(work, range(3))\n"
      "print(shared[:].decode())\n";
  EXPECT_EQ(output_of(Command(dir_, {"/usr/bin/python3", "-c", script})
                          .preload()
                          .env("NVTHREADS_FILES", "data")
                          .env(settings_)),
            "new\n");
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFileWorkers, SeeWhatTheirParentAndTheirOwnChildrenWrite) {
  output_of(scene("converse"));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFileWorkers, AppendToItAndMapItByName) {
  output_of(scene("descriptors"));
  EXPECT_TRUE(data().starts_with("new"));
  for (const char letter : {'a', 'b', 'c', 'd'}) EXPECT_EQ(std::ranges::count(data(), letter), 500);
}

TEST_P(MappedFileWorkers, ShareTheLocksThatLieInIt) { output_of(scene("locks")); }

TEST_P(MappedFileWorkers, NeedNotBeForkedThroughTheCLibrary) {
  output_of(scene("raw"));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFileWorkers, CommitAtTheirParentsSyncAndNotBefore) {
  EXPECT_EQ(after_crash("parent-syncs"), "new");
}

TEST_P(MappedFileWorkers, CommitAtTheirOwnSync) { EXPECT_EQ(after_crash("worker-syncs"), "new"); }

TEST_P(MappedFileWorkers, CommitAtNoMereUnlock) { EXPECT_EQ(after_crash("after-region"), "old"); }

TEST_P(MappedFileWorkers, CommitWithARegionThatHasSeenTheirWrites) {
  settings_["NVTHREADS_SYNC"] = "unlock";
  const std::string found = after_crash("after-region");
  EXPECT_EQ(found.substr(0, 3) + found.substr(found.size() - 3), "newnew");
}

TEST_P(MappedFileWorkers, NeverCommitARegionThatTheirParentHasOpen) {
  const Result result = scene("inside-region").run();
  EXPECT_EQ(result.out, "Device or resource busy\n") << result;
  EXPECT_EQ(recovered(), "old");
}

TEST_P(MappedFileWorkers, CommitAtTheirOwnSyncAFileThatAThreadHasJustMapped) {
  EXPECT_THAT(with_orphan("threads-worker-syncs").out, testing::Not(testing::HasSubstr("nvthreads")));
  EXPECT_EQ(data(), "old");
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileWorkers, CommitAtTheirOwnSyncInAPageThatTheirParentHasOpen) {
  EXPECT_EQ(scene("read-unlocked").run().out, "synced");
  EXPECT_THAT(recovered(), testing::StartsWith("ne"));
}

// Only with private pages can the child not have seen the region's byte.
TEST_P(MappedFileWorkers, NeverCommitWhatTheirParentsRegionHasYetToPublish) {
  for (const char* name : {"store-in-region", "add-in-region", "read-in-region"}) {
    write_file(dir_ / "data", "old");
    const std::string outcome = scene(name).run().out;
    const bool is_unseen = GetParam() == std::string("private") && outcome == "synced";
    EXPECT_EQ(outcome + " " + recovered(), is_unseen ? "synced ned" : "busy old") << name;
  }
}

// Shared pages commit only at syncs for as long as such a child lives.
TEST_P(MappedFileWorkers, HoldNoRegionBackOnceTheirWritesAreSynced) {
  EXPECT_THAT(with_orphan("regions-beside").out, testing::Not(testing::HasSubstr("nvthreads")));
  EXPECT_EQ(recovered(), GetParam() == std::string("shared") ? "bad" : "new");
}

TEST_P(MappedFileWorkers, KeepItHeldAfterTheirParentHasClosedIt) {
  EXPECT_TRUE(was_killed(scene("close").run()));
  EXPECT_EQ(data(), "new");
}

TEST_P(MappedFileWorkers, OutliveTheirParentHoweverTheyWereForked) {
  for (const char* name : {"orphan-of-_Fork", "orphan-of-syscall", "orphan-of-clone"}) {
    write_file(dir_ / "data", "old");
    EXPECT_EQ(with_orphan(name).out, "") << name;
    EXPECT_EQ(data(), "new") << name;
  }
}

TEST_P(MappedFileWorkers, HoldAnExecBackOnlyWhileTheyRun) {
  const Result result = scene("exec").run();
  EXPECT_EQ(result.out, "new") << result;
  EXPECT_TRUE(is_one_message(result.err, {"exec is refused", "still running"}));
}

TEST_P(MappedFileWorkers, WriteItThemselvesOnceTheirParentHasExited) {
  EXPECT_EQ(with_orphan("orphan-exits").out, "");
  EXPECT_EQ(data(), "new");
  write_file(dir_ / "data", "old");
  EXPECT_EQ(with_orphan("orphan-syncs").out, "");
  EXPECT_EQ(data(), "newer");
}

TEST_P(MappedFileWorkers, LeaveItAloneAndSaySoOnceTheirParentHasCrashed) {
  EXPECT_THAT(with_orphan("orphan-of-crash").out, testing::HasSubstr("since the last commit is lost"));
  EXPECT_EQ(recovered(), "old");
}

INSTANTIATE_TEST_SUITE_P(, MappedFileWorkers, kMappedPolicies, name_of_mapped_policy);

}  // namespace
}  // namespace nvtest

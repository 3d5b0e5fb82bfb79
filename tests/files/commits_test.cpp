// When a mapped file commits in a program that has threads, and what a sync inside a region promises.
#include "files/fixture.h"
#include "support/json.h"
#include "support/wait.h"

namespace nvtest {
namespace {

class MappedFileCommits : public MappedPolicyFixture {
 protected:
  Command scene(const std::string& name, const std::string& contents = "old") const {
    write_file(dir_ / "data", contents);
    return kept("commits", {name}).env("NVTHREADS_INTERVAL", "0.001");
  }
  std::string recovered() const {
    EXPECT_TRUE(tool({"recover", "store"}).ok());
    return read_file(dir_ / "data");
  }
};

TEST_P(MappedFileCommits, OnlyAtSyncsOnceItIsWrittenOutsideLocks) {
  for (const std::string name :
       {"store", "write", "after_taking", "after_region", "elsewhere", "read", "copy"}) {
    EXPECT_TRUE(was_killed(scene(name, name == "after_taking" ? "new" : "old").run())) << name;
    EXPECT_EQ(recovered(), "new") << name;
  }
}

TEST_P(MappedFileCommits, InTheBackgroundWhileItIsWrittenOnlyInLocks) {
  const Process program = scene("locked").start();
  EXPECT_TRUE(eventually([&] {
    for (const char* directory : {"backup", "out"}) remove_tree(dir_ / directory);
    create_directory(dir_ / "out");
    return tool({"backup", "store", "backup"}).ok() &&
           Command(dir_, {command_path(), "recover", "--extract", "out", "backup"})
               .env("NVTHREADS_WAIT", "0")
               .run()
               .ok() &&
           exists(dir_ / "out/data") && read_file(dir_ / "out/data") == "new";
  }));
}

TEST_P(MappedFileCommits, ByTheEndOfTheRegionThatSyncsItHoweverLongOthersTake) {
  EXPECT_TRUE(was_killed(scene("long").run()));
  EXPECT_EQ(recovered(), "new");
}

TEST_P(MappedFileCommits, OrTheProgramEndsWithTheCause) {
  EXPECT_TRUE(was_refused(scene("deadlock").run(), {"synced a mapped file", "deadlock"}));
  EXPECT_EQ(recovered(), "old");
  const auto on_small_disk = [&](const std::string& script) {
    return Command(dir_, {"unshare", "--map-root-user", "--mount", "sh", "-ec",
                          "mkdir -p disk; mount -t tmpfs -o size=6m none disk; " + script, command_path(),
                          program_path("files/commits")})
        .env("NVTHREADS_PAGES", GetParam())
        .run();
  };
  if (!on_small_disk("true").ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = on_small_disk(R"("$0" run --files data --store disk/store -- "$1" full)");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, testing::ContainsRegex("synced a mapped file.*No space left"));
}

INSTANTIATE_TEST_SUITE_P(, MappedFileCommits, kMappedPolicies, name_of_mapped_policy);

class MappedFileExactCommits : public MappedFileCommits {
 protected:
  void expect_new_after(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      EXPECT_TRUE(was_killed(scene(name).run())) << name;
      EXPECT_EQ(recovered(), "new") << name;
    }
  }
};

TEST_P(MappedFileExactCommits, MissNoUnlockedWriteAmongManyRegions) {
  expect_new_after({"after_many", "alone_after_many", "spinning"});
}

TEST_P(MappedFileExactCommits, TakeNoOtherWriteForAnUnlockedOne) {
  expect_new_after({"unsynced", "alone_unsynced", "synced_elsewhere", "alone_synced_elsewhere"});
}

// The store opens in a system call, where no library can be loaded.
TEST_P(MappedFileExactCommits, PatchTheirStores) {
  write_file(dir_ / "data", "old");
  output_of(kept("scenes", {"commit"}).env("NVTHREADS_STATS", "stats"));
  EXPECT_GT(json_integer(read_file(dir_ / "stats"), "patched_stores"), 0);
}

INSTANTIATE_TEST_SUITE_P(, MappedFileExactCommits, testing::Values("tracked"), name_of_mapped_policy);

}  // namespace
}  // namespace nvtest

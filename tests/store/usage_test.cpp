// What a store remembers of its programs: their mode, and whose each block is.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class StoreUsage : public StoreFixture {
 protected:
  Command in_mode(const std::string& mode, const std::string& action = "") const {
    return program({"store/resident", "accounts", action}).env("NVTHREADS_PERSIST", mode);
  }

  // Another program with the tenant's code.
  Command lodger(const std::string& name, const std::string& action = "") const {
    if (!exists(dir_ / name)) std::filesystem::create_symlink(program_path("store/tenant"), dir_ / name);
    return Command(dir_, {dir_ / name, name, action}).env("NVTHREADS_STORE", store_);
  }

  void expect_sound_with(long long blocks) const {
    EXPECT_TRUE(passed(tool({"check", store_}).run()));
    EXPECT_EQ(json_integer(inspect(), "blocks"), blocks);
  }
};

TEST_F(StoreUsage, AnotherModeIsRefusedBeforeAnythingChanges) {
  for (const auto& [made, other] : {std::pair{"heap", ""}, {"heap", "named"}, {"named", "heap"}}) {
    remove_tree(store_);
    ASSERT_TRUE(was_killed(in_mode(made, "crash").run()));
    const auto before = fingerprint(store_);
    EXPECT_TRUE(was_refused(in_mode(other, "malloc").run(), {std::string("NVTHREADS_PERSIST=") + made}));
    EXPECT_EQ(fingerprint(store_), before);
    EXPECT_EQ(output_of(in_mode(made)), "2, after a crash\n");
    EXPECT_EQ(output_of(in_mode(other).env("NVTHREADS_FRESH", "1")), "1\n");
  }
}

TEST_F(StoreUsage, CopiesKnowTheModeToo) {
  ASSERT_EQ(output_of(in_mode("heap", "malloc").env("NVTHREADS_REPLICA", "replica")), "1\n");
  output_of(tool({"backup", store_, "backup"}));
  for (const char* copy : {"replica", "backup"})
    EXPECT_TRUE(was_refused(in_mode("").env("NVTHREADS_STORE", copy).run(), {"NVTHREADS_PERSIST=heap"}));
}

TEST_F(StoreUsage, RecoverChangesTheModeOnRequest) {
  ASSERT_EQ(output_of(in_mode("named")), "1\n");
  EXPECT_EQ(tool({"recover", "--persist", "none", store_}).run().exit_code, 2);
  output_of(tool({"recover", "--persist", "heap", store_}));
  EXPECT_TRUE(was_refused(in_mode("named").run(), {"NVTHREADS_PERSIST=heap"}));
  EXPECT_EQ(output_of(in_mode("heap", "malloc")), "2\n");
}

TEST_F(StoreUsage, AnOldHeapStoreIsNotRuinedByTheDefaultMode) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    unpack_store("format-2-heap");
    EXPECT_TRUE(
        was_refused(in_mode("", "malloc").env("NVTHREADS_PAGES", pages).run(), {"NVTHREADS_PERSIST=heap"}));
    EXPECT_THAT(output_of(in_mode("heap", "malloc")), testing::StartsWith("3"));
    EXPECT_TRUE(was_refused(in_mode("").run(), {"was made with NVTHREADS_PERSIST=heap"}));
  }
}

TEST_F(StoreUsage, ThatHoldsForAProgramWhoseHeapHasLowAddresses) {
  unpack_store("format-2-heap");
  const Command command = program({"store/resident_at_fixed_address", "accounts", "malloc"});
  EXPECT_TRUE(was_refused(command.run(), {"NVTHREADS_PERSIST=heap"}));
}

TEST_F(StoreUsage, AProgramThatStartsAfreshClearsOnlyItsOwn) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    remove_tree(store_);
    const auto run = [&](Command command) { return command.env("NVTHREADS_PAGES", pages).run().out; };
    for (int round = 1; round <= 3; ++round) {
      EXPECT_EQ(run(lodger("first", "crash")), "1\n");
      EXPECT_EQ(run(in_mode("")), std::to_string(round) + ", after a crash\n");
      EXPECT_EQ(run(lodger("second")), "1\n");
      EXPECT_EQ(run(lodger("first")), "2, after a crash\n");
      expect_sound_with((1 + round) + (1 + 2) + (1 + 1));
    }
  }
}

TEST_F(StoreUsage, AnObjectThatItMovesStaysItsOwners) {
  ASSERT_EQ(output_of(in_mode("")), "1\n");
  output_of(program({"store/tenant", "accounts", "move"}));
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "1\n");
  EXPECT_EQ(output_of(in_mode("")), "2\n");
}

TEST_F(StoreUsage, TooManySuchProgramsAreRefused) {
  for (int number = 0; number < 15; ++number) ASSERT_EQ(output_of(lodger(std::to_string(number))), "1\n");
  EXPECT_TRUE(was_refused(lodger("last").run(), {"15 programs"}));
  EXPECT_EQ(output_of(lodger("14")), "1\n");
  expect_sound_with(30);
}

// Release 8f8cea6 ran `resident accounts` twice, and then `tenant scratch`.
TEST_F(StoreUsage, InAnOldStoreItReplacesOnlyTheNamesThatItAsksFor) {
  unpack_store("format-2-afresh");
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "1\n");
  EXPECT_EQ(json_integer(inspect(), "format"), 3);
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "1\n");
  EXPECT_EQ(output_of(in_mode("")), "3\n");
}

TEST_F(StoreUsage, ThatHoldsIfAnotherProgramMigratesIt) {
  unpack_store("format-2-afresh");
  EXPECT_EQ(output_of(in_mode("")), "3\n");
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "1\n");
}

// The writes of the two copies of the superblock are the whole migration.
TEST_F(StoreUsage, AMigrationThatWasCutShortLeavesTheStoreWhole) {
  for (const size_t stale : {0, 4096}) {
    unpack_store("format-2-heap");
    const std::string old_copy = read_file(store_ / "superblock").substr(0, 168) + std::string(128, '\0');
    ASSERT_TRUE(was_killed(in_mode("heap", "crash").run()));
    overwrite(store_ / "superblock", stale, old_copy);
    EXPECT_EQ(output_of(in_mode("heap")), "4, after a crash\n");
  }
}

// `resident accounts` ran twice, then `tenant scratch`, and then `tenant scratch crash`.
TEST_F(StoreUsage, TheKeptStoreOfFormat3Opens) {
  unpack_store("format-3");
  EXPECT_EQ(json_integer(inspect(), "format"), 3);
  expect_sound_with(5);
  EXPECT_TRUE(was_refused(in_mode("heap").run(), {"NVTHREADS_PERSIST=named"}));
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "2, after a crash\n");
  EXPECT_EQ(output_of(program({"store/tenant", "scratch"})), "1\n");
  EXPECT_EQ(output_of(in_mode("")), "3\n");
}

}  // namespace
}  // namespace nvtest

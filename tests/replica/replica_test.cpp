// Which directories make a pair, what happens when a mirror is lost or fails, and the commands on a pair.
#include "replica/replicated.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::Not;

// In the heap's file, a place in the middle of the table.
constexpr size_t kInTable = 300'000;

class Replica : public Replicated {
 protected:
  void SetUp() override { ASSERT_TRUE(ran_quietly(ledger({"1000"}).run())); }

  void expect_refusal(const Command& command, const Arguments& words) const {
    const auto before = std::pair(fingerprint(store_), fingerprint(replica_));
    EXPECT_TRUE(was_refused(command.run(), words));
    EXPECT_EQ(std::pair(fingerprint(store_), fingerprint(replica_)), before);
  }

  static void expect_repair(const Command& command, long steps, const Arguments& words) {
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
    EXPECT_EQ(last_step(result.out), steps);
    EXPECT_TRUE(is_one_message(result.err, words));
  }

  Process serve() const {
    Process process = ledger({"100", "sync", "-"}).piped_stdin().start();
    EXPECT_TRUE(process.wait_for_output("durable 1100\n")) << process.err();
    return process;
  }

  static bool comes_to_say(const Process& process, const std::string& text) {
    return eventually([&] { return process.err().find(text) != std::string::npos; });
  }
};

TEST_F(Replica, CanBeAddedToAStoreThatCrashed) {
  remove_tree(store_), remove_tree(replica_);
  ASSERT_TRUE(was_killed(alone({"700", "sync", "crash"}).run()));
  EXPECT_EQ(output_of(ledger({"1", "verify"})), "verified 701\n");
  expect_both_have(701);
}

TEST_F(Replica, HasEachUnlockThatWasSynchronous) {
  ASSERT_TRUE(was_killed(ledger({"7", "crash"}).env("NVTHREADS_SYNC", "unlock").run()));
  expect_both_have(1007);
}

TEST_F(Replica, LetsAKillLoseNoEndedRegion) {
  ASSERT_TRUE(was_killed(ledger({"7", "crash"}).env("NVTHREADS_INTERVAL", "1000").run()));
  EXPECT_EQ(output_of(ledger({"verify"})), "verified 1007\n");
  expect_both_have(1007);
}

TEST_F(Replica, IsKeptThroughExecAndKeptFromChildren) {
  EXPECT_TRUE(ran_quietly(ledger({"5", "exec", "5", "exec", "5"}).run()));
  const Command parent =
      program({"api/lifetime", "starts_a_program", "env"}).env("NVTHREADS_REPLICA", replica_);
  EXPECT_THAT(output_of(parent), Not(HasSubstr("NVTHREADS_REPLICA=")));
  expect_both_have(1015);
}

TEST_F(Replica, IsEmptiedWithTheStore) {
  EXPECT_EQ(output_of(ledger({"3", "verify"}).env("NVTHREADS_FRESH", "1")), "verified 3\n");
  expect_both_have(3);
}

TEST_F(Replica, ThatIsAnythingElseIsRefusedAndLeftAlone) {
  settings_.clear();
  const auto with_replica = [&](const fs::path& path) { return ledger({}).env("NVTHREADS_REPLICA", path); };
  expect_refusal(with_replica(store_ / "."), {"is the store itself"});
  expect_refusal(with_replica(dir_.path()), {"is not a store"});
  ASSERT_TRUE(ran_quietly(tool({"backup", store_, dir_ / "backup"}).run()));
  expect_refusal(with_replica(dir_ / "backup"), {"is not the replica of"});
  expect_refusal(with_replica(dir_ / "backup").env("NVTHREADS_STORE", dir_ / "new"), {"never had one"});
  const Command stranger = ledger({"5"}).env("NVTHREADS_STORE", dir_ / "other");
  ASSERT_TRUE(ran_quietly(Command(stranger).env("NVTHREADS_REPLICA", dir_ / "other's").run()));
  expect_refusal(stranger, {replica_, "is not the replica of"});
  expect_refusal(Command(stranger).env("NVTHREADS_FRESH", "1"), {replica_, "is not the replica of"});
  fs::remove(replica_ / "superblock");
  expect_refusal(stranger, {replica_, "holds data"});
}

TEST_F(Replica, FromAnotherTimeIsRefused) {
  fs::copy(store_, dir_ / "old");
  ASSERT_TRUE(was_killed(ledger({"1", "sync", "crash"}).run()));
  expect_refusal(ledger({}).env("NVTHREADS_STORE", dir_ / "old"), {"a copy from another time"});
}

TEST_F(Replica, ThatWentItsOwnWayIsRefused) {
  expect_both_have(1000);
  expect_refusal(ledger({}), {store_, replica_, "each been used without the other"});
}

// The copy stands for a mirror that failed while the program ran, whose log has the same generation.
TEST_F(Replica, ThatIsBehindDoesNotOverwriteAMirrorThatHasLostItsSuperblock) {
  Process process = ledger({"100", "sync", "-"}).env("NVTHREADS_LOG_SIZE", "64K").piped_stdin().start();
  ASSERT_TRUE(process.wait_for_output("\n"));
  fs::copy(replica_, dir_ / "behind");
  process.write_input("2000 sync crash\n");
  ASSERT_TRUE(was_killed(process.wait()));
  remove_tree(replica_);
  fs::rename(dir_ / "behind", replica_);
  fs::remove(store_ / "superblock");
  expect_refusal(ledger({}), {store_, "holds data"});
}

TEST_F(Replica, ThatIsBehindDoesNotEraseALogWhoseSuperblockIsLost) {
  ASSERT_TRUE(was_killed(alone({"5", "sync", "crash"}).run()));
  fs::remove(store_ / "superblock");
  expect_refusal(ledger({}), {store_, "holds data"});
}

TEST_F(Replica, ThatWasEmptiedAloneDoesNotEmptyTheStore) {
  ASSERT_TRUE(alone({"1"}, 1).env("NVTHREADS_FRESH", "1").run().ok());
  expect_refusal(ledger({}), {"is not the replica of"});
}

TEST_F(Replica, ThatIsStaleNeverStandsInForNewerData) {
  ASSERT_TRUE(alone({"1000"}).run().ok());
  overwrite(store_ / "heap", kInTable, "damage");
  const auto before = fingerprint(replica_);
  const Result result = ledger({"verify"}).run();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("has no sound copy of it; it holds \"the table"));
  EXPECT_EQ(fingerprint(replica_), before);
}

TEST_F(Replica, ThatIsStaleMendsWhatHasNotChanged) {
  ASSERT_TRUE(alone({}).run().ok());
  overwrite(store_ / "heap", kInTable, "damage");
  EXPECT_EQ(verified_by(ledger({"verify"})), 1000);
  expect_both_have(1000);
}

TEST_F(Replica, DamageOnBothMirrorsIsNamedAndSalvagedOnlyOnRequest) {
  for (const fs::path& mirror : mirrors_) overwrite(mirror / "heap", kInTable, "damage");
  overwrite(store_ / "heap", kInTable + 8192, "this can be mended");
  const Result result = ledger({"verify"}).run();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("it holds \"the table, under a name that is too long for its record\""));
  EXPECT_THAT(tool({"check", "--repair", store_}).run().err, HasSubstr("give --replica"));
  const Result repaired = on_pair({"check", "--repair"}).run();
  EXPECT_TRUE(repaired.ok()) << repaired;
  EXPECT_THAT(repaired.out, HasSubstr("on 1 page from"));
  EXPECT_TRUE(exists(dir_ / "replica.before-repair/heap"));
  EXPECT_TRUE(ran_quietly(on_pair({"check"}).run()));
}

TEST_F(Replica, LostFilesDoNotPassForZerosWhereTheOtherMirrorIsDamaged) {
  fs::remove(store_ / "heap"), fs::remove(store_ / "heap.sums");
  overwrite(replica_ / "heap", kInTable, "damage");
  for (int run = 0; run < 2; ++run) EXPECT_THAT(ledger({"verify"}).run().err, HasSubstr("no sound copy"));
}

TEST_F(Replica, TheLogIsMergedRecordByRecord) {
  ASSERT_TRUE(was_killed(ledger({"500", "sync", "crash"}).run()));
  for (size_t block = 2; block < 20; ++block) overwrite(mirrors_[block % 2] / "log", block * 4096, "damage");
  EXPECT_THAT(on_pair({"recover"}).run().err, HasSubstr("log (9)"));
  expect_both_have(1500);
}

TEST_F(Replica, ARecordThatBothMirrorsHaveLostIsAnError) {
  ASSERT_TRUE(was_killed(ledger({"500", "sync", "crash"}).run()));
  for (const fs::path& mirror : mirrors_) overwrite(mirror / "log", 10000, std::string(64, 'x'));
  EXPECT_TRUE(was_refused(ledger({}).run(), {"log is damaged", "on both sides"}));
  EXPECT_TRUE(on_pair({"check", "--repair"}).run().ok());
  EXPECT_THAT(last_step(output_of(ledger({"verify"}))), testing::AllOf(testing::Gt(1000), testing::Lt(1500)));
}

TEST_F(Replica, GarbageIsFreedOnBothMirrors) {
  ASSERT_TRUE(ran_quietly(ledger({"leak"}).run()));
  EXPECT_EQ(tool({"gc", replica_}).run().exit_code, 1);
  EXPECT_TRUE(ran_quietly(tool({"gc", "--free", store_}).env("NVTHREADS_REPLICA", replica_).run()));
  for (const fs::path& mirror : mirrors_) EXPECT_TRUE(ran_quietly(tool({"gc", mirror}).run()));
}

TEST_F(Replica, WithoutOneDamageIsToldByName) {
  ASSERT_TRUE(alone({}).run().ok());
  fs::copy(store_, dir_ / "clean");
  ASSERT_TRUE(was_killed(alone({"2000", "crash"}).run()));
  // The first is found by recovery, and the second when the page is touched.
  for (const fs::path& store : {store_, dir_ / "clean"}) {
    overwrite(store / "heap.sums", kInTable / 4096 * 8, "damage");
    EXPECT_TRUE(was_refused(alone({"verify"}).env("NVTHREADS_STORE", store).run(),
                            {store / "heap", "it holds \"the table, under"}));
  }
}

class EitherMirror : public Replica, public testing::WithParamInterface<size_t> {
 protected:
  const fs::path mirror_ = mirrors_[GetParam()];
  const fs::path other_ = mirrors_[1 - GetParam()];
};

TEST_P(EitherMirror, ThatIsLostIsCopiedAnew) {
  ASSERT_TRUE(was_killed(ledger({"9", "sync", "crash"}).run()));
  remove_tree(mirror_);
  EXPECT_THAT(on_pair({"check"}).run().out, HasSubstr(mirror_.string() + " is missing"));
  expect_repair(ledger({"verify"}), 1009, {"repaired " + mirror_.string(), "copied anew"});
  expect_both_have(1009);
}

TEST_P(EitherMirror, ThatRanAloneIsTheOneThatCounts) {
  expect_repair(alone({"9", "verify"}, GetParam()), 1009, {mirror_, "the other copy is out of date"});
  EXPECT_EQ(json_string(output_of(tool({"inspect", "--json", mirror_})), "replica"), "out of date");
  EXPECT_THAT(on_pair({"check"}).run().out, HasSubstr(other_.string() + " is out of date"));
  ASSERT_TRUE(ran_quietly(on_pair({"backup"}).arg(dir_ / "backup").run()));
  EXPECT_EQ(output_of(alone({"verify"}).env("NVTHREADS_STORE", dir_ / "backup")), "verified 1009\n");
  expect_repair(ledger({"verify"}), 1009, {"repaired " + other_.string(), "copied anew"});
  expect_both_have(1009);
}

TEST_P(EitherMirror, ThatIsAllNoiseIsRepaired) {
  ASSERT_TRUE(was_killed(ledger({"9", "sync", "crash"}).run()));
  for (const auto& entry : fs::directory_iterator(mirror_))
    write_file(entry, std::string(entry.file_size(), '\xa5'));
  EXPECT_EQ(verified_by(ledger({"verify"}).env("NVTHREADS_STATS", statistics_)), 1009);
  EXPECT_GT(json_integer(read_file(statistics_), "repairs"), 96);
  expect_both_have(1009);
}

TEST_P(EitherMirror, IsScrubbedByTheCommand) {
  overwrite(mirror_ / "heap", kInTable, "damage");
  const Result checked = on_pair({"check"}).run();
  EXPECT_EQ(checked.exit_code, 1);
  EXPECT_THAT(checked.out, HasSubstr(mirror_.string() + "/heap is damaged"));
  EXPECT_TRUE(on_pair({"backup"}).arg(dir_ / "backup").run().ok());
  EXPECT_EQ(json_integer(on_pair({"check", "--repair", "--json"}).run().out, "restored"), 1);
  expect_both_have(1000);
}

TEST_P(EitherMirror, IsScrubbedAndReplacedWhileTheProgramRuns) {
  Process process = serve();
  overwrite(mirror_ / "heap", kInTable, "damage");
  EXPECT_TRUE(comes_to_say(process, "heap (1)")) << process.err();
  // A name that comes back meanwhile makes this fail.
  for (std::error_code busy; fs::remove_all(mirror_, busy), busy;) continue;
  EXPECT_TRUE(eventually([&] { return exists(mirror_ / "log") && tool({"check", mirror_}).run().ok(); }));
  process.write_input("50 sync crash\n");
  EXPECT_TRUE(was_killed(process.wait()));
  expect_both_have(1150);
}

TEST_P(EitherMirror, MayLoseItsLogUnderTheMapping) {
  Process process = serve();
  resize_file(mirror_ / "log", 0);
  process.write_input("50 crash\n");
  EXPECT_TRUE(was_killed(process.wait()));
  EXPECT_EQ(verified_by(ledger({"verify"})), 1150);
  expect_both_have(1150);
}

// The other mirror takes over, and once there is room again this one catches up while the program runs.
TEST_P(EitherMirror, MayFillItsDisk) {
  const auto shell = [&](const std::string& script) {
    return on_small_disk("8m", "replica/ledger", script)
        .env(GetParam() == 0 ? "NVTHREADS_STORE" : "NVTHREADS_REPLICA", "disk/small")
        .env(GetParam() == 0 ? "NVTHREADS_REPLICA" : "NVTHREADS_STORE", "large");
  };
  if (!shell("true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = shell(R"(
      await() { until grep -qs "$1" said; do sleep 0.01; done; }
      "$0"; { echo sync; await durable; cat /dev/zero >disk/rest || echo 9000 sync; await alone; rm disk/rest
        await anew; echo 5 sync crash; } | "$0" - >said 2>&1 || cat said
      rm -r large; "$0" verify)")
                            .run();
  EXPECT_THAT(result.out, HasSubstr("No space left on device; going on with")) << result;
  EXPECT_THAT(result.out, testing::EndsWith("verified 9005\n")) << result;
}

// Losing the mirror that the program names asks the most.
INSTANTIATE_TEST_SUITE_P(, EitherMirror, testing::Range<size_t>(0, soaking() ? 2 : 1),
                         [](const auto& info) { return info.param == 0 ? "store" : "replica"; });

}  // namespace
}  // namespace nvtest

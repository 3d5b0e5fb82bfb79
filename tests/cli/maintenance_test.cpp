// check, gc, backup, and inspect's lists and dumps.
#include <sys/file.h>

#include "store/kept_store.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::Not;

constexpr uint64_t kHeapStart = 0x300040000000;

class Check : public KeptStore {};

TEST_F(Check, NamesTheDamagedObjectAndChangesNothing) {
  flip("heap", address_of("sparse") + kMiB / 2 + 10 - kHeapStart);
  const auto before = fingerprint(store_);
  const Result result = tool({"check", "--json", store_}).run();
  EXPECT_EQ(result.exit_code, 1);
  ASSERT_EQ(json_size(result.out, "findings"), 1U) << result;
  EXPECT_THAT(json_string(result.out, "findings/0/damage"),
              AllOf(HasSubstr("heap is damaged"), HasSubstr("holding \"sparse\"")));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Check, RepairShowsItsPlanAndKeepsTheStoreAsItWas) {
  flip("heap.sums", (address_of("sparse") + kMiB / 2 - kHeapStart) / 4096 * 8);
  const std::string sums = read_file(store_ / "heap.sums");
  write_file(store_ / "notes.txt", "the user's");
  EXPECT_THAT(output_of(tool({"check", "--repair", store_})),
              ContainsRegex("repair: accept the bytes.*store.before-repair.*repaired"));
  EXPECT_EQ(read_file(dir_ / "store.before-repair/heap.sums"), sums);
  EXPECT_EQ(tool({"check", "store.before-repair"}).run().exit_code, 1);
  EXPECT_EQ(read_file(store_ / "notes.txt"), "the user's");
  EXPECT_TRUE(ran_quietly(verify().run()));
}

TEST_F(Check, RepairLeavesASoundStoreAloneAndRefusesOneInUse) {
  const auto before = fingerprint(store_);
  EXPECT_THAT(output_of(tool({"check", "--repair", store_})), HasSubstr("sound"));
  EXPECT_EQ(fingerprint(store_), before);
  EXPECT_FALSE(exists(dir_ / "store.before-repair"));
  Process holder = hold_store();
  EXPECT_TRUE(was_refused(tool({"check", "--repair", store_}).env("NVTHREADS_WAIT", "0").run(), {"in use"}));
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

TEST_F(Check, RepairChangesNothingWithoutItsBackup) {
  flip("names", 0);
  const auto before = fingerprint(store_);
  const Result result = tool({"check", "--repair", "--backup", ".", store_}).run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_TRUE(is_one_message(result.err, {"not empty", "nothing was changed"}));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Check, MendsMetadataThatStrayStoresHit) {
  remove_tree(store_);
  ASSERT_TRUE(ran_quietly(program({"cli/garbage", "overrun"}).env("NVTHREADS_CHECKS", "0").run()));
  EXPECT_TRUE(was_refused(program({"cli/garbage", "verify_victims"}).run(), {store_, "nvthreads check"}));
  EXPECT_TRUE(was_refused(tool({"gc", "--free", store_}).run(), {store_, "nvthreads check"}));
  EXPECT_THAT(tool({"check", store_}).run().out,
              AllOf(HasSubstr("is free, but a name points to it"), HasSubstr("has an invalid state"),
                    HasSubstr("is invalid")));
  EXPECT_TRUE(json_bool(output_of(tool({"check", "--repair", "--json", store_})), "repaired"));
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
  EXPECT_TRUE(ran_quietly(program({"cli/garbage", "verify_victims"}).run()));
}

class Gc : public StoreFixture {
 protected:
  void SetUp() override { ASSERT_TRUE(was_killed(program({"cli/garbage", "litter"}).run())); }
};

TEST_F(Gc, FindsGarbageAndDanglingPointersAndFreesNothingUnasked) {
  const auto before = fingerprint(store_);
  const Result result = tool({"gc", "--json", store_}).run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_EQ(json_size(result.out, "unreachable"), 3U) << result;
  EXPECT_EQ(json_integer(result.out, "unreachable_bytes"), 4 * kMiB + kSpan + 64);
  ASSERT_EQ(json_size(result.out, "dangling"), 2U) << result;
  EXPECT_EQ(json_string(result.out, "dangling/0/place") + " " + json_string(result.out, "dangling/0/kind"),
            "byte 40 of \"root\" freed");
  EXPECT_EQ(json_string(result.out, "dangling/1/place") + " " + json_string(result.out, "dangling/1/kind"),
            "byte 48 of \"root\" volatile");
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Gc, FreesOnlyTheGarbageAndGivesItsDiskBack) {
  EXPECT_THAT(tool({"gc", "--free", store_}).run().out, ContainsRegex("^3 blocks .*: freed"));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 7);
  EXPECT_LT(disk_usage(), 2 * kMiB);
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
  EXPECT_TRUE(ran_quietly(program({"cli/garbage", "verify"}).run()));
}

TEST_F(Gc, FreesNothingInAStoreThatIsInUse) {
  Process holder = hold_store();
  EXPECT_TRUE(was_refused(tool({"gc", "--free", store_}).env("NVTHREADS_WAIT", "0").run(), {"in use"}));
  EXPECT_THAT(tool({"gc", store_}).run().out, HasSubstr("the running program may still have them"));
}

class Backup : public KeptStore {};

TEST_F(Backup, OfACrashedStoreIsThatStoreRecovered) {
  const auto before = fingerprint(store_);
  EXPECT_TRUE(ran_quietly(tool({"backup", store_, "new/copy"}).run()));
  EXPECT_EQ(fingerprint(store_), before);
  EXPECT_TRUE(ran_quietly(verify().env("NVTHREADS_STORE", "new/copy").run()));
}

TEST_F(Backup, OverwritesNothingAndCopiesNoDamage) {
  const auto before = fingerprint(store_);
  EXPECT_TRUE(was_refused(tool({"backup", store_, store_}).run(), {"not empty"}));
  EXPECT_EQ(fingerprint(store_), before);
  flip("heap", address_of("sparse") + kMiB / 2 - kHeapStart);
  EXPECT_TRUE(was_refused(tool({"backup", store_, "copy"}).run(), {"heap is damaged"}));
  EXPECT_FALSE(exists(dir_ / "copy"));
  EXPECT_EQ(tool({"backup", store_}).run().exit_code, 2);
}

class BackupInUse : public StoreFixture, public testing::WithParamInterface<const char*> {};

TEST_P(BackupInUse, IsConsistentAndHasAllThatWasAcknowledged) {
  const auto transfers_in = [](const std::string& line) { return std::stol(line.substr(line.find(' '))); };
  const auto bank = [&](const char* transfers, const std::string& store) {
    return Command(dir_, {example_path("bank"), transfers})
        .env({{"NVTHREADS_STORE", store}, {"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_LOG_SIZE", "64K"}});
  };
  Process writer = bank("1000000000", store_).start();
  ASSERT_TRUE(writer.wait_for_output("durable"));
  for (int round = 0; round < 10; ++round) {
    const std::string said = writer.out();
    const long acknowledged = transfers_in(said.substr(said.rfind("durable", said.rfind('\n'))));
    const std::string copy = "copy" + std::to_string(round);
    ASSERT_TRUE(ran_quietly(tool({"backup", store_, copy}).run()));
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    const std::string audit = output_of(bank("0", copy));
    EXPECT_THAT(audit, ContainsRegex("^recovered: .*right"));
    EXPECT_GE(transfers_in(audit), acknowledged);
  }
}

INSTANTIATE_TEST_SUITE_P(, BackupInUse, testing::Values("tracked", "private", "shared"));

TEST_F(Backup, ThatNeverEndsOnlyDelaysTheWriter) {
  const Descriptor superblock(or_throw(open((store_ / "superblock").c_str(), O_RDONLY | O_CLOEXEC), "open"));
  ASSERT_EQ(flock(superblock.get(), LOCK_SH), 0);
  const Command bank =
      example("bank").arg("40000").env({{"NVTHREADS_LOG_SIZE", "64K"}, {"NVTHREADS_WAIT", "0.1"}});
  EXPECT_EQ(json_integer(statistics_of(bank), "truncations"), 0);
  ASSERT_EQ(flock(superblock.get(), LOCK_UN), 0);
  EXPECT_GT(json_integer(statistics_of(bank), "truncations"), 0);
}

class InspectObjects : public KeptStore {};

TEST_F(InspectObjects, ListsNamesSizesAndVersions) {
  EXPECT_THAT(output_of(tool({"inspect", "--list", store_})),
              AllOf(ContainsRegex(" 80 +3  root\n"), HasSubstr("é and 名\n"), Not(HasSubstr("gone"))));
}

TEST_F(InspectObjects, DumpsOneAsRecoveryWouldLeaveIt) {
  const std::string halves = 'M' + std::string(15, 0);
  EXPECT_EQ(output_of(tool({"inspect", "--dump", "halves", "--raw", store_})), halves);
  EXPECT_EQ(output_of(tool({"inspect", "--dump=halves", store_})),
            "0000000000  4d 00 00 00 00 00 00 00  00 00 00 00 00 00 00 00  |M...............|\n");
  EXPECT_EQ(json_string(output_of(tool({"inspect", "--json", "--dump", "halves", store_})), "bytes"),
            "4d" + std::string(30, '0'));
  EXPECT_THAT(output_of(tool({"inspect", "--dump", "sparse", store_})), HasSubstr("|\n*\n0000080000 "));
  EXPECT_TRUE(was_refused(tool({"inspect", "--dump", "gone", store_}).run(), {"no object called \"gone\""}));
  EXPECT_EQ(tool({"inspect", "--raw", store_}).run().exit_code, 2);
}

}  // namespace
}  // namespace nvtest

// snapshot, snapshots, restore and nvsnapshot(), and what the other commands do about snapshots.
#include "cli/snapshot_fixture.h"
#include "support/features.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Not;

class Snapshots : public SnapshotFixture {
 protected:
  Command versions(Arguments commands) const {
    commands.insert(commands.begin(), "cli/versions");
    return program(commands);
  }
  void write_version(int version) const { output_of(versions({"write", std::to_string(version)})); }
  // The program verifies every byte.
  int version_of(const std::string& store) const {
    return std::stoi(output_of(versions({"show"}).env("NVTHREADS_STORE", store)));
  }
  int version_of(const std::string& store, const std::string& snapshot) const {
    remove_tree(dir_ / "extracted");
    succeed({"backup", "--snapshot", snapshot, store, "extracted"});
    return version_of("extracted");
  }

  // Versions 1 and 2 are "one" and "two", and the store has 3.
  void make_history() const {
    ASSERT_EQ(output_of(versions({"write", "1", "snapshot", "one"})), "taken\n");
    write_version(2);
    succeed({"snapshot", store_, "two"});
    write_version(3);
  }
  void expect_history(const std::string& store) const {
    EXPECT_TRUE(ran_quietly(tool({"check", store}).run()));
    EXPECT_THAT(snapshots_of(store), ElementsAre("one", "two"));
    EXPECT_EQ(version_of(store, "one"), 1);
    EXPECT_EQ(version_of(store, "two"), 2);
    EXPECT_EQ(version_of(store), 3);
  }

  // Damages the page that has the object's second 4 KiB, as it is in that snapshot.
  void damage(const std::string& file, const std::string& snapshot, const std::string& object) const {
    const std::string bytes =
        output_of(tool({"inspect", "--snapshot", snapshot, "--dump", object, "--raw", store_}));
    const size_t place = read_file(store_ / file).find(bytes.substr(4096, 64));
    ASSERT_NE(place, std::string::npos);
    overwrite(store_ / file, place, "damage");
  }
};

TEST_F(Snapshots, ARestoreGoesBackAndKeepsWhatItLeaves) {
  make_history();
  EXPECT_THAT(output_of(tool({"restore", store_, "one"})), HasSubstr("\"before-restore\""));
  EXPECT_EQ(version_of(store_), 1);
  write_version(4);
  const std::string json = output_of(tool({"restore", "--json", store_, "before-restore"}));
  EXPECT_EQ(json_string(json, "left_as"), "before-restore.2");
  EXPECT_EQ(version_of(store_), 3);
  EXPECT_EQ(version_of(store_, "before-restore.2"), 4);
  EXPECT_EQ(version_of(store_, "two"), 2);
  succeed({"check", store_});
  succeed({"gc", store_});
}

TEST_F(Snapshots, HoldOnlyWhatHasChangedAndGiveItBack) {
  write_version(1);
  const long long without = disk_usage();
  succeed({"snapshot", store_, "a name, with é"});
  EXPECT_LT(disk_usage() - without, kMiB / 16);
  write_version(5);
  const std::string json = output_of(tool({"snapshots", "--json", store_}));
  EXPECT_EQ(json_string(json, "snapshots/0/name"), "a name, with é");
  EXPECT_THAT(json_string(json, "snapshots/0/time"), testing::MatchesRegex("2[0-9-]{9}T[0-9:]{8}Z"));
  EXPECT_THAT(json_integer(json, "snapshots/0/own_bytes"), AllOf(testing::Ge(kMiB / 4), testing::Lt(kMiB)));
  for (const char* command : {"snapshots", "inspect"})
    EXPECT_THAT(output_of(tool({command, store_})), ContainsRegex("1 snapshot.* KiB  a name, with é\n"));
  const long long with = disk_usage();
  succeed({"snapshot", "--remove", store_, "a name, with é"});
  EXPECT_THAT(snapshots_of(store_), IsEmpty());
  EXPECT_GE(with - disk_usage(), kMiB / 4);
  EXPECT_EQ(version_of(store_), 5);
}

TEST_F(Snapshots, AreTakenBesideAProgramThatIsStoppedInARegionAndNotRestoredUnderIt) {
  Process writer =
      versions({"write", "1", "sync", "begin", "write", "2", "wait", "end"}).piped_stdin().start();
  ASSERT_TRUE(writer.wait_for_output("waiting")) << writer.err();
  writer.signal(SIGSTOP);
  succeed({"snapshot", store_, "one"});
  EXPECT_TRUE(was_refused(tool({"restore", store_, "one"}).env("NVTHREADS_WAIT", "0").run(), {"in use"}));
  writer.signal(SIGCONT);
  writer.write_input("\n");
  EXPECT_TRUE(ran_quietly(writer.wait()));
  EXPECT_THAT(snapshots_of(store_), ElementsAre("one"));
  EXPECT_EQ(version_of(store_), 2);
  EXPECT_EQ(version_of(store_, "one"), 1);
}

TEST_F(Snapshots, MistakesAreRefusedAndChangeNothing) {
  make_history();
  for (const std::string& name : Arguments{"", "a/b", "../up", "-x", "two\nlines", std::string(201, 'n')})
    EXPECT_TRUE(was_refused(tool({"snapshot", "--", store_, name}).run(), {"name must"})) << name;
  EXPECT_TRUE(was_refused(tool({"snapshot", store_, "one"}).run(), {"one", "already"}));
  for (const Arguments& arguments : {Arguments{"snapshot", "--remove", store_, "none"},
                                     {"restore", store_, "none"},
                                     {"inspect", "--snapshot=none", store_},
                                     {"backup", "--snapshot=none", store_, "copy"}})
    EXPECT_TRUE(was_refused(tool(arguments).run(), {"no snapshot called none"})) << arguments[0];
  for (const Arguments& arguments :
       {Arguments{"snapshot", "copy", "one"}, {"snapshots", "copy"}, {"restore", "copy", "one"}})
    EXPECT_TRUE(was_refused(tool(arguments).run(), {"copy"})) << arguments[0];
  EXPECT_FALSE(exists(dir_ / "copy"));
  EXPECT_EQ(tool({"restore", store_}).run().exit_code, 2);
  expect_history(store_);
}

TEST_F(Snapshots, AFullDiskRefusesThemAndHarmsNothing) {
  if (!on_small_disk("1m", "", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = on_small_disk("32m", "cli/versions", R"(
      "$0" write 1 snapshot one write 3
      mkfifo input
      "$0" show wait snapshot two <input >output &
      exec 3>input
      until grep -q waiting output; do sleep 0.01; done
      cat /dev/zero >disk/rest 2>/dev/null || "$1" snapshot disk/store two || echo >&3
      wait; tail -1 output
      rm disk/rest; "$0" show
      cat /dev/zero >disk/rest 2>/dev/null || "$1" restore disk/store one || rm disk/rest
      "$1" check disk/store >/dev/null; "$0" show
      "$1" restore disk/store one >/dev/null; "$0" show; ls disk/store | grep -c '^snapshot')")
                            .env("NVTHREADS_STORE", "disk/store")
                            .run();
  EXPECT_EQ(result.out, "taken\nENOSPC\n3\n3\n1\n2\n") << result;
  EXPECT_THAT(result.err, ContainsRegex("no room for a snapshot.*no room for a snapshot"));
}

TEST_F(Snapshots, GarbageThatTheyHoldIsNotFreedWithoutRoomToKeepIt) {
  if (!on_small_disk("1m", "", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = on_small_disk("24m", "cli/versions", R"(
      "$0" write 1 litter litter litter litter; "$1" snapshot disk/store one >/dev/null
      head -c 2500000 /dev/zero >disk/spare; cat /dev/zero >disk/rest 2>/dev/null || rm disk/spare
      "$1" gc --free disk/store || "$0" show
      "$1" snapshot --remove disk/store one >/dev/null; "$1" gc --free disk/store)")
                            .env("NVTHREADS_STORE", "disk/store")
                            .run();
  EXPECT_THAT(result.out, ContainsRegex("^1\n4 blocks .*freed")) << result;
  EXPECT_TRUE(is_one_message(result.err, {"no room"}));
}

TEST_F(Snapshots, OutlastAFreshStartAndTheCollectionOfGarbage) {
  make_history();
  output_of(versions({"litter", "snapshot", "littered"}));
  EXPECT_THAT(output_of(tool({"gc", "--free", store_})), ContainsRegex("^1 block .*freed"));
  EXPECT_EQ(output_of(versions({"show"}).env("NVTHREADS_FRESH", "1")), "0\n");
  succeed({"restore", store_, "littered"});
  EXPECT_THAT(tool({"gc", store_}).run().out, testing::StartsWith("1 block "));
  for (const char* name : {"littered", "before-restore"}) succeed({"snapshot", "--remove", store_, name});
  expect_history(store_);
}

TEST_F(Snapshots, OfAnOlderFormatsStoreAreRestored) {
  unpack_store("format-1");
  succeed({"snapshot", store_, "old"});
  EXPECT_EQ(output_of(versions({"write", "1", "show"}).env("NVTHREADS_FRESH", "1")), "1\n");
  succeed({"restore", store_, "old"});
  EXPECT_TRUE(ran_quietly(program({"store/keepsake", "verify"}).run()));
}

TEST_F(Snapshots, ABackupCarriesThemWithTheirTimesAndTheirSharing) {
  make_history();
  EXPECT_THAT(output_of(tool({"backup", store_, "copy"})), HasSubstr("2 snapshots"));
  const std::string theirs = output_of(tool({"snapshots", "--json", store_}));
  const std::string ours = output_of(tool({"snapshots", "--json", "copy"}));
  EXPECT_EQ(json_string(ours, "snapshots/0/time"), json_string(theirs, "snapshots/0/time"));
  EXPECT_LT(json_integer(ours, "held_bytes"), 2 * kMiB);
  EXPECT_FALSE(exists(dir_ / "copy/unfinished"));
  expect_history("copy");
}

TEST_F(Snapshots, CheckNamesADamagedOneAndARepairKeepsTheOthers) {
  make_history();
  damage("kept", "two", "root");
  const Result result = tool({"check", store_}).run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("snapshot \"two\""), Not(HasSubstr("\"one\""))));
  EXPECT_TRUE(was_refused(tool({"restore", store_, "two"}).run(), {"damaged"}));
  EXPECT_TRUE(was_refused(tool({"backup", store_, "copy"}).run(), {"damaged", "two"}));
  EXPECT_FALSE(exists(dir_ / "copy"));
  succeed({"check", "--repair", store_});
  succeed({"check", store_});
  EXPECT_THAT(snapshots_of(store_), ElementsAre("one"));
  EXPECT_EQ(version_of(store_, "one"), 1);
  EXPECT_EQ(version_of(store_), 3);
  EXPECT_THAT(snapshots_of("store.before-repair"), ElementsAre("one", "two"));
}

TEST_F(Snapshots, DamageToTheImageReachesOnlyThoseThatShareThePage) {
  make_history();
  succeed({"snapshot", store_, "three"});
  damage("heap", "three", "root");
  EXPECT_THAT(tool({"check", store_}).run().out, AllOf(HasSubstr("\"three\""), Not(HasSubstr("\"two\""))));
  succeed({"restore", store_, "two"});
  EXPECT_EQ(version_of(store_), 2);
}

TEST_F(Snapshots, OutlastTheRepairOfALostLog) {
  make_history();
  ASSERT_TRUE(was_killed(versions({"write", "4", "sync", "crash"}).run()));
  std::filesystem::remove(store_ / "log");
  succeed({"check", "--repair", store_});
  expect_history(store_);
}

TEST_F(Snapshots, InspectShowsAReaderThatLingersWhichCannotTakeOne) {
  SKIP_WITHOUT_FEATURE("readers");
  write_version(1);
  Process reader =
      versions({"snapshot", "one", "wait", "show"}).env("NVTHREADS_READ_ONLY", "1").piped_stdin().start();
  ASSERT_TRUE(reader.wait_for_output("waiting")) << reader.err();
  write_version(2);
  EXPECT_THAT(output_of(tool({"inspect", store_})),
              ContainsRegex("reader +process " + std::to_string(reader.pid()) + " holds [0-9.]{5} KiB"));
  reader.write_input("\n");
  EXPECT_EQ(reader.wait().out, "EROFS\nwaiting\n1\n");
  EXPECT_THAT(reader.left_behind(), IsEmpty());
  EXPECT_EQ(json_size(inspect(), "readers"), 0U);
}

TEST_F(Snapshots, AreOnBothMirrorsOfAPair) {
  const auto paired = [&](Command command) { return output_of(command.env("NVTHREADS_REPLICA", "mirror")); };
  EXPECT_EQ(paired(versions({"write", "1", "leave_directory", "snapshot", "one", "write", "2"})), "taken\n");
  EXPECT_TRUE(was_refused(tool({"snapshot", store_, "two"}).run(), {"replica"}));
  paired(tool({"snapshot", store_, "two"}));
  paired(tool({"restore", store_, "one"}));
  paired(tool({"check", store_}));
  remove_tree(store_);
  EXPECT_EQ(version_of("mirror", "two"), 2);
  EXPECT_EQ(version_of("mirror", "before-restore"), 2);
  EXPECT_EQ(versions({"show"}).env("NVTHREADS_REPLICA", "mirror").run().out, "1\n");
}

TEST_F(Snapshots, AKillLeavesOneThatIsBeingTakenWholeOrAbsent) {
  ASSERT_TRUE(was_killed(versions({"write", "1", "sync", "crash"}).run()));
  kill_at_each_step({"snapshot", store_, "one"}, [&] {
    if (snapshots_of(store_).empty()) succeed({"snapshot", store_, "one"});
    write_version(2);
    EXPECT_EQ(version_of(store_, "one"), 1);
  });
}

TEST_F(Snapshots, AKillDuringARemovalHarmsNoOther) {
  make_history();
  kill_at_each_step({"snapshot", "--remove", store_, "one"}, [&] {
    write_version(4);
    succeed({"check", store_});
    EXPECT_EQ(version_of(store_, "two"), 2);
  });
  EXPECT_THAT(snapshots_of(store_), ElementsAre("two"));
}

TEST_F(Snapshots, AKillDuringARestoreLeavesEitherStateAndLosesNeither) {
  make_history();
  kill_at_each_step({"restore", store_, "one"}, [&] {
    succeed({"check", store_});
    const int version = version_of(store_);
    EXPECT_THAT(version, AnyOf(1, 3));
    EXPECT_EQ(version_of(store_, version == 3 ? "one" : "before-restore"), 4 - version);
  });
  EXPECT_EQ(version_of(store_), 1);
}

TEST_F(Snapshots, AKillDuringABackupLeavesAllOfItOrNoStore) {
  make_history();
  int whole = 0;
  kill_at_each_step({"backup", store_, "copy"}, [&] {
    if (tool({"inspect", "copy"}).run().ok()) {
      expect_history("copy");
      ++whole;
    }
    remove_tree(dir_ / "copy");
  });
  EXPECT_GT(whole, 0);
}

class SnapshotCalls : public Snapshots, public testing::WithParamInterface<const char*> {};

// Only the call itself makes anything durable.
TEST_P(SnapshotCalls, HaveAllThatTheThreadHasWritten) {
  const Result result =
      versions({"write", "1", "snapshot", "one", "write", "2", "leave_directory", "snapshot_from_thread",
                "two", "write", "3", "sync", "crash"})
          .env(
              {{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_INTERVAL", "1000"}, {"NVTHREADS_STORE", "store"}})
          .run();
  ASSERT_TRUE(was_killed(result));
  EXPECT_EQ(result.out, "taken\ntaken\n");
  expect_history(store_);
}

INSTANTIATE_TEST_SUITE_P(, SnapshotCalls, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

TEST_F(Snapshots, AreTakenWithOrdinaryThreads) {
  SKIP_WITHOUT_FEATURE("ordinary");
  const Result result =
      versions({"write", "1", "snapshot", "one", "write", "2", "snapshot_from_thread", "two", "write", "3"})
          .env("NVTHREADS_THREADS", "ordinary")
          .run();
  EXPECT_EQ(result.out, "taken\ntaken\n") << result;
  expect_history(store_);
}

TEST_F(Snapshots, ACallThatCannotTakeOneSaysWhy) {
  const Command mistaken = versions({"write", "1", "snapshot", "one", "snapshot", "one", "snapshot", "a/b",
                                     "snapshot_in_child", "child", "begin", "snapshot", "open", "end"})
                               .env("NVTHREADS_WAIT", "0");
  EXPECT_EQ(mistaken.run().out, "taken\nEEXIST\nEINVAL\nEPERM\nEDEADLK\n");
  EXPECT_THAT(snapshots_of(store_), ElementsAre("one"));
  EXPECT_EQ(
      output_of(
          Command(dir_, {program_path("cli/versions"), "snapshot", "one"}).env("NVTHREADS_PERSIST", "none")),
      "EOPNOTSUPP\n");
}

}  // namespace
}  // namespace nvtest

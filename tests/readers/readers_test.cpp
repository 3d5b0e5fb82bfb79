// What a reader sees, what it may not do, and what it costs the writer.
#include "readers/fixture.h"
#include "support/features.h"
#include "support/process_tree.h"

namespace nvtest {
namespace {

class Readers : public ReaderFixture {};

// A page policy, and the medium.
class ReadersOfEachWriter : public ReaderFixture,
                            public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  Command writer_command() const {
    const auto& [pages, medium] = GetParam();
    return writing().env({{"NVTHREADS_PAGES", pages}, {"PMEM_IS_PMEM_FORCE", medium == "pmem" ? "1" : "0"}});
  }
};

// The reader loads "late" only once the image has lost it, and by a thread that has another process.
TEST_P(ReadersOfEachWriter, AStateStaysUntilARefresh) {
  Puppet writer(writer_command());
  ASSERT_TRUE(writer.does({"fill early 1 600", "fill late 2 600", "fill last 3 600", "durable"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"has early 1", "crashed -> no", "durable", "statistics"}));
  ASSERT_TRUE(writer.does({"fill early 4 600", "fill late 5 600", "fill last 6 600", "fill new 7 1"}));
  ASSERT_TRUE(ran_quietly(writer.finish()));
  EXPECT_TRUE(reader.does({"has early 1", "thread has late 2", "has new 7 -> missing",
                           "thread refresh -> moved", "has early 4", "has late 5", "write_out last 6",
                           "has new 7", "usable new", "refresh -> same"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

TEST_P(ReadersOfEachWriter, NoRefreshMovesTheStateUnderALock) {
  Puppet writer(writer_command().env("NVTHREADS_INTERVAL", "0.002"));
  ASSERT_TRUE(writer.does({"start_crew", "durable"}));
  Puppet reader(reading());
  EXPECT_TRUE(reader.does({"start_watchers", "follow_turns - 30", "stop_threads"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

INSTANTIATE_TEST_SUITE_P(Readers, ReadersOfEachWriter,
                         testing::Values(std::tuple("tracked", "file"), std::tuple("tracked", "pmem"),
                                         std::tuple("private", "file"), std::tuple("shared", "file")),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

TEST_F(Readers, ACrashedStoreIsReadWithoutItsOpenRegionAndStaysUnchanged) {
  Puppet writer(writing().env("NVTHREADS_LOG_SIZE", "1M"));
  ASSERT_TRUE(writer.does({"fill a 1 100", "begin", "fill a 2 100", "fill b 3 100"}));
  EXPECT_TRUE(runs(reading(), {"has a 1", "has b 3 -> missing", "crashed -> no"}));
  kill_and_reap(writer.process);
  const auto before = fingerprint(store_);
  EXPECT_TRUE(runs(reading(), {"has a 1", "has b 3 -> missing", "crashed -> yes", "refresh -> same"}));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Readers, AReaderFollowsItsStoreThroughCrashesAndAFreshStart) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 300", "fill b 2 300"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"has a 1"}));
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"fill a 3 300", "begin", "fill a 4 300"}));
  kill_and_reap(writer.process);
  ASSERT_TRUE(reader.does({"refresh -> moved", "has a 3"}));
  ASSERT_TRUE(runs(writing().env("NVTHREADS_FRESH", "1"), {"reserve c 400"}));
  EXPECT_TRUE(reader.does({"has b 2", "refresh -> moved", "count_names -> 1", "peek c 1 0", "peek c 350 0"}));
}

// Twice the store outgrows what the reader had laid out, and the second time its chunks grow too.
TEST_F(Readers, AStoreMayGrowUnderAllThreads) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"fill small 1 1", "poke small 0 0"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"other_waits small 0 0"}));
  ASSERT_TRUE(writer.does({"fill large 2 3000"}));
  ASSERT_TRUE(reader.does({"refresh -> moved", "other_has large 2", "other_waits small 0 0", "has large 2"}));
  ASSERT_TRUE(writer.does({"reserve vast 8000000", "poke vast 7000000 9", "fill large 3 3000"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "other_has large 3", "peek vast 7000000 9",
                           "peek vast 7999999 0", "thread has large 3"}));
}

// The second name takes the first one's record, object and text, between two group commits.
TEST_F(Readers, ALongNameIsFoundInThePlaceOfAnother) {
  const std::string stem(100, 'n');
  Puppet writer(writing().env({{"NVTHREADS_PAGES", "shared"}, {"NVTHREADS_INTERVAL", "1000"}}));
  ASSERT_TRUE(writer.does({"fill " + stem + "1 1 1", "durable"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"has " + stem + "1 1"}));
  ASSERT_TRUE(writer.does({"release " + stem + "1", "fill " + stem + "2 2 1", "durable"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "has " + stem + "2 2", "has " + stem + "1 1 -> missing"}));
}

TEST_F(Readers, OnlyWhatIsTouchedIsLoadedAndItIsVerified) {
  ASSERT_TRUE(runs(writing(), {"fill sound 1 1024", "fill damaged 2 1024"}));
  overwrite(store_ / "heap", 1800 << 10, "damage");
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"has sound 1"}));
  ASSERT_TRUE(runs(writing(), {"fill sound 3 1024"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "has sound 3", "thread has damaged 2 -> ended"}));
  const Result result = reader.finish();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_TRUE(is_one_message(result.err, {"damaged", "\"damaged\""}));
}

TEST_F(Readers, ARefreshReadsOnlyWhatHasChanged) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 8192"}));
  Puppet writer(writing().env("NVTHREADS_LOG_SIZE", "64M"));
  ASSERT_TRUE(writer.does({"fill a 2 8192"}));
  Puppet reader(reading());
  const auto bytes_read = [&] {
    return std::stol(read_file("/proc/" + std::to_string(reader.process.pid()) + "/io").substr(7));
  };
  ASSERT_TRUE(reader.does({"has a 2"}));
  ASSERT_TRUE(writer.does({"poke a 5000 0"}));
  const long before = bytes_read();
  EXPECT_TRUE(reader.does({"refresh -> moved", "peek a 5000 0"}));
  EXPECT_LT(bytes_read() - before, 2 * kMiB);
}

TEST_F(Readers, LocksThatTheWriterHoldsAreFree) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"make_locks", "hold_locks"}));
  EXPECT_TRUE(runs(reading(), {"use_locks", "make_locks", "use_locks", "begin", "undo", "begin"}));
}

TEST_F(Readers, ARefreshGivesWayToRegions) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 1"}));
  Puppet reader(reading().env("NVTHREADS_WAIT", "0"));
  ASSERT_TRUE(reader.does({"other_locks a 0 0"}));
  ASSERT_TRUE(runs(writing(), {"fill a 2 1", "refresh -> same"}));
  EXPECT_TRUE(reader.does({"refresh -> EBUSY", "other_has a 1", "begin", "refresh -> EDEADLK", "has a 1",
                           "end", "refresh -> moved", "has a 2"}));
}

TEST_F(Readers, EachChangeIsRefusedWithItsCause) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 8"}));
  const auto before = fingerprint(store_);
  expect_refusals({}, {"poke a 0 0 -> ended", "thread poke a 0 0 -> ended", "declared_write a -> ended",
                       "read_into a -> EFAULT", "anonymous -> EROFS", "reserve b 1 -> EROFS",
                       "resize a -> EROFS", "rename_it a -> EROFS", "name_it a -> EROFS",
                       "release a -> ended", "release_by_free a -> ended", "protect a -> ended"});
  EXPECT_TRUE(runs(reading(), {"reserve a 8", "reserve a 9 -> EEXIST"}));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Readers, ContainersAndRootsWorkUnchanged) {
  const auto run = [&](const char* step, const char* only_reads) {
    return program({"readers/containers", step}).env("NVTHREADS_READ_ONLY", only_reads).run();
  };
  ASSERT_TRUE(ran_quietly(run("add", "0")));
  EXPECT_TRUE(ran_quietly(run("look", "1")));
  EXPECT_TRUE(passed(run("make_root", "1")));
  const Result writing = run("add", "1");
  EXPECT_EQ(writing.signal, SIGSEGV);
  EXPECT_THAT(writing.err, HasSubstr("NVTHREADS_READ_ONLY"));
}

TEST_F(Readers, AStoppedReaderNeverBlocksTheWriter) {
  ASSERT_TRUE(runs(writing(), {"take_turns - 1"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"start_watchers"}));
  // One of its threads refreshes all the time, so these stops find it at different steps.
  for (int round = 0; round < 4; ++round) {
    std::vector<pid_t> processes = workers_of(reader.process.pid());
    processes.push_back(reader.process.pid());
    for (const pid_t process : processes) send_signal(process, SIGSTOP);
    ASSERT_TRUE(runs(writing().env("NVTHREADS_STATS", statistics_), {"take_turns - 500"}));
    EXPECT_GT(json_integer(read_file(statistics_), "truncations"), 1);
    for (const pid_t process : processes) send_signal(process, SIGCONT);
    ASSERT_TRUE(reader.does({"follow_turns - 1"}));
  }
  EXPECT_TRUE(reader.does({"stop_threads"}));
}

TEST_F(Readers, OneThatLingersIsShownAndOneThatIsKilledHoldsNothing) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 4096"}));
  const long long alone = disk_usage();
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"count_names -> 1", "fork_and_stay"}));
  ASSERT_TRUE(runs(writing(), {"fill a 2 4096"}));
  const std::string report = inspect();
  ASSERT_EQ(json_size(report, "readers"), 1);
  EXPECT_EQ(json_integer(report, "readers/0/pid"), reader.process.pid());
  EXPECT_GE(json_integer(report, "readers/0/bytes"), 4 * kMiB);
  EXPECT_GE(disk_usage(), alone + 4 * kMiB);

  reader.process.signal(SIGKILL);
  ASSERT_TRUE(was_killed(reader.process.wait()));
  EXPECT_TRUE(eventually([&] { return json_size(inspect(), "readers") == 0; }));
  ASSERT_TRUE(runs(writing(), {"fill a 3 4096"}));
  EXPECT_LT(disk_usage(), alone + kMiB);
}

TEST_F(Readers, ASnapshotIsReadInTheSameWay) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"fill a 1 600", "fill b 2 600", "durable"}));
  ASSERT_TRUE(passed(tool({"snapshot", store_, "then"}).run()));
  ASSERT_TRUE(writer.does({"fill a 3 600"}));
  Puppet reader(program({puppet_}).env("NVTHREADS_SNAPSHOT", "then"));
  ASSERT_TRUE(reader.does({"has a 1"}));
  ASSERT_TRUE(passed(tool({"snapshot", "--remove", store_, "then"}).run()));
  ASSERT_TRUE(writer.does({"fill b 4 600"}));
  ASSERT_TRUE(ran_quietly(writer.finish()));
  EXPECT_TRUE(reader.does({"refresh -> same", "thread has b 2", "anonymous -> EROFS"}));
  EXPECT_TRUE(is_one_message(reader.finish().err, {"NVTHREADS_SNAPSHOT"}));
  EXPECT_TRUE(was_refused(
      tool({"run", "--snapshot", "then", "--store", store_, example_path("ledger")}).run(), {"then"}));
}

TEST_F(Readers, OnAFullDiskTheWriterGivesThemUp) {
  if (!on_small_disk("1m", "", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = on_small_disk("32m", "cli/versions", R"(
      "$0" write 1
      mkfifo to_reader to_writer
      NVTHREADS_READ_ONLY=1 "$0" show wait <to_reader >reader &
      exec 3>to_reader
      until grep -qs waiting reader; do sleep 0.01; done
      "$0" write 2 sync wait <to_writer >writer &
      exec 4>to_writer
      until grep -qs waiting writer; do sleep 0.01; done
      "$1" inspect --json disk/store >before
      cat /dev/zero >disk/rest 2>/dev/null || echo >&4
      wait $!; "$0" show
      "$1" inspect --json disk/store >after
      echo >&3; wait)")
                            .env("NVTHREADS_STORE", "disk/store")
                            .run();
  EXPECT_EQ(result.out, "2\n") << result;
  EXPECT_THAT(read_file(dir_ / "before"), HasSubstr("own_bytes"));
  EXPECT_THAT(read_file(dir_ / "after"), testing::Not(HasSubstr("own_bytes")));
}

TEST_F(Readers, AForkedChildHasAFixedCopyAndAnExecStaysAReader) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 600"}));
  Puppet reader(reading());
  EXPECT_TRUE(
      reader.does({"count_names -> 1", "fork_and_look a 1", "fork_and_write a 0 0 -> failed", "has a 1"}));
  EXPECT_TRUE(is_one_message(reader.process.err(), {"not kept", "only reads"}));
  EXPECT_TRUE(reader.does({"start_again", "has a 1", "anonymous -> EROFS"}));
}

TEST_F(Readers, OpeningCanFailAndBeTriedAgain) {
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"open_it store -> ENOENT"}));
  EXPECT_FALSE(std::filesystem::exists(store_));
  ASSERT_TRUE(runs(writing(), {"fill a 1 1"}));
  ASSERT_TRUE(reader.does({"open_it store", "move_away"}));
  ASSERT_TRUE(runs(writing(), {"fill a 2 1"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "has a 2"}));
}

TEST_F(Readers, TheWritersSettingsDoNoHarm) {
  const std::map<std::string, std::string> settings{{"NVTHREADS_PERSIST", "heap"},
                                                    {"NVTHREADS_SYNC", "unlock"},
                                                    {"NVTHREADS_PAGES", "tracked"},
                                                    {"NVTHREADS_STORES", "bytes"},
                                                    {"NVTHREADS_REPLICA", dir_ / "replica"}};
  ASSERT_TRUE(runs(writing().env(settings), {"fill a 1 300"}));
  Puppet reader(reading().env(settings).env("NVTHREADS_STATS", statistics_));
  ASSERT_TRUE(reader.does({"count_names -> 1"}));
  ASSERT_TRUE(runs(writing().env(settings), {"fill a 2 300"}));
  EXPECT_TRUE(reader.does({"begin", "thread has a 1", "end", "refresh -> moved", "has a 2"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
  EXPECT_EQ(json_string(read_file(statistics_), "pages"), "read-only");
}

TEST_F(Readers, StoresOfReleasedFormatsAreRead) {
  for (const char* name : {"format-1", "format-2", "format-2-heap", "format-2-roots"}) {
    SCOPED_TRACE(name);
    unpack_store(name);
    Puppet reader(reading());
    const std::string count = reader.ask("count_names");
    EXPECT_EQ(count, std::to_string(json_size(inspect(), "objects"))) << reader.process.err();
  }
}

TEST_F(Readers, OtherCombinationsAreRefusedByName) {
  const std::array<std::string, 4> cases[] = {{"", "NVTHREADS_FRESH", "1", "NVTHREADS_FRESH"},
                                              {"", "NVTHREADS_PERSIST", "none", "PERSIST=none"},
                                              {"views", "NVTHREADS_VIEWS", "auto", "views"},
                                              {"files", "NVTHREADS_FILES", "data", "NVTHREADS_FILES"},
                                              {"resume", "NVTHREADS_RESUME", "1", "NVTHREADS_RESUME"}};
  for (const auto& [feature, variable, value, word] : cases) {
    if (!has_feature(feature)) continue;
    EXPECT_TRUE(was_refused(reading().unset_env("NVTHREADS_WAIT").env(variable, value).run(), {word}));
  }
  EXPECT_TRUE(was_refused(tool({"run", "--read-only", "true"}).run(), {"NVTHREADS_READ_ONLY", "no names"}));
  EXPECT_FALSE(std::filesystem::exists(store_));
}

}  // namespace
}  // namespace nvtest

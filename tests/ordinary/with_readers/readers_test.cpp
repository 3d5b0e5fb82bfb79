// Readers with ordinary threads, beside a writer without them.
#include "readers/fixture.h"

namespace nvtest {
namespace {

class OrdinaryReaders : public ReaderFixture {
 protected:
  Command ordinary() const { return reading().env("NVTHREADS_THREADS", "ordinary"); }
};

TEST_F(OrdinaryReaders, AStateStaysUntilARefresh) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"fill a 1 600", "durable"}));
  Puppet reader(ordinary());
  ASSERT_TRUE(reader.does({"has a 1", "durable", "statistics", "begin", "refresh -> EDEADLK", "undo"}));
  ASSERT_TRUE(writer.does({"fill a 2 600", "fill b 3 6000"}));
  ASSERT_TRUE(ran_quietly(writer.finish()));
  ASSERT_TRUE(reader.does(
      {"has a 1", "thread refresh -> moved", "has a 2", "has b 3", "refresh -> same", "fork_and_look b 3"}));
  ASSERT_TRUE(runs(writing().env("NVTHREADS_FRESH", "1"), {"reserve c 4000"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "count_names -> 1", "peek c 1 0", "peek c 3500 0"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

TEST_F(OrdinaryReaders, NoRefreshMovesTheStateUnderALock) {
  Puppet writer(writing().env("NVTHREADS_INTERVAL", "0.002"));
  ASSERT_TRUE(writer.does({"start_crew", "durable"}));
  Puppet reader(ordinary());
  EXPECT_TRUE(reader.does({"start_watchers", "follow_turns - 10", "stop_threads"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

TEST_F(OrdinaryReaders, LocksThatTheWriterHoldsAreFree) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"make_locks", "hold_locks"}));
  EXPECT_TRUE(runs(ordinary(), {"use_locks"}));
}

TEST_F(OrdinaryReaders, AWriteIsRefusedByName) {
  ASSERT_TRUE(runs(writing(), {"fill a 1 1"}));
  Puppet reader(ordinary());
  EXPECT_TRUE(reader.does({"poke a 0 0 -> ended"}));
  const Result result = reader.finish();
  EXPECT_EQ(result.signal, SIGSEGV);
  EXPECT_TRUE(is_one_message(result.err, {"a write to", "only reads the store", "NVTHREADS_READ_ONLY"}));
}

TEST_F(OrdinaryReaders, RedZonesFollowTheWriter) {
  if (!Command(dir_, {"sh", "-c", "valgrind --version"}).run().ok()) GTEST_SKIP() << "valgrind is missing";
  ASSERT_TRUE(runs(writing(), {"fill a 1 1"}));
  Puppet reader(Command(dir_, {"valgrind", "--quiet", program_path(puppet_)})
                    .env({{"NVTHREADS_STORE", store_}, {"NVTHREADS_READ_ONLY", "1"}}));
  ASSERT_TRUE(reader.does({"has a 1"}));
  ASSERT_TRUE(runs(writing(), {"fill b 2 1"}));
  ASSERT_TRUE(reader.does({"refresh -> moved", "has a 1", "has b 2"}));
  EXPECT_TRUE(is_one_message(reader.process.err(), {"under valgrind"}));
  reader.ask("peek b 1 0");
  EXPECT_THAT(reader.finish().err, HasSubstr("Invalid read of size 1"));
}

}  // namespace
}  // namespace nvtest

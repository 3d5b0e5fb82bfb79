// With SYNC=unlock, the call that ends a region returns only once the region is durable.

#include "support/facts.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class DurableUnlock : public StoreFixture, public testing::WithParamInterface<const char*> {
 protected:
  Command play(const std::string& name, const std::string& kind = "") const {
    remove_tree(store_);
    return program({"regions/durable_unlock", name, kind}).env(settings());
  }
  std::string recovered() const { return output_of(program({"regions/durable_unlock", "show_pair"})); }
  // No background commit comes to the rescue.
  static std::map<std::string, std::string> settings() {
    return {{"NVTHREADS_SYNC", "unlock"}, {"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_INTERVAL", "1000"}};
  }
};

TEST_P(DurableUnlock, EveryKindWaitsForTheOpenRegionThatItDependsOn) {
  for (const char* kind :
       {"mutex", "rwlock", "spinlock", "c11", "nvend", "condition", "c11_condition", "thread_exit"}) {
    EXPECT_TRUE(was_killed(play("waits", kind).run())) << kind;
    EXPECT_EQ(recovered(), "1 1 crashed\n") << kind;
  }
}

TEST_P(DurableUnlock, WaitsForARegionThatSleepsUntilSomethingElseWakesIt) {
  std::vector<Process> programs;
  for (const char* kind :
       {"helper", "alarm", "child", "childs_socket", "childs_poll", "socket_timeout", "poll_timeout",
        "childs_eventfd", "childs_select", "childs_epoll", "select_timeout", "epoll_timeout"})
    programs.push_back(play("blocks", kind).env("NVTHREADS_STORE", kind).start());
  for (Process& each : programs) {
    const Result result = each.wait();
    EXPECT_TRUE(was_killed(result));
    EXPECT_EQ(result.err, "");
  }
}

TEST_P(DurableUnlock, EndsTheProgramIfTheRegionWaitsForTheUnlocker) {
  for (const char* kind : {"join", "semaphore", "condition", "barrier", "pipe", "poll", "ppoll", "eventfd",
                           "select", "epoll", "eventfd_in_epoll"}) {
    EXPECT_TRUE(was_refused(play("blocks", kind).run(), {"SYNC=unlock", "deadlock", "(outer_lock)"})) << kind;
    EXPECT_EQ(recovered(), "0 0 crashed\n") << kind;
  }
}

TEST_P(DurableUnlock, EndsTheProgramIfTheRegionReadsItsOwnSocket) {
  if (!kernel_names_peers()) GTEST_SKIP() << "this kernel does not name peers";
  EXPECT_TRUE(was_refused(play("blocks", "socket").run(), {"SYNC=unlock", "deadlock", "(outer_lock)"}));
}

TEST_P(DurableUnlock, WaitsForNothingThatItNeedNot) {
  EXPECT_TRUE(was_killed(play("reads_and_posts").run()));
  EXPECT_EQ(recovered(), "1 1 crashed\n");
  EXPECT_TRUE(was_killed(play("beside_an_empty_region").run()));
  EXPECT_EQ(recovered(), "0 1 crashed\n");
}

TEST_P(DurableUnlock, EndsTheProgramOnAFullDiskWithAllThatItAcknowledged) {
  if (!on_small_disk("6m", "regions/durable_unlock", "true").run().ok())
    GTEST_SKIP() << "mounting is denied here";
  const Result result =
      on_small_disk("6m", "regions/durable_unlock",
                    R"sh("$0" fills_disk >log || echo "$? $(tail -n 1 log)"; "$0" show_pair)sh")
          .env(settings())
          .env("NVTHREADS_STORE", "disk/store")
          .run();
  EXPECT_THAT(result.err, testing::ContainsRegex("SYNC=unlock.*No space left"));
  long status = 0;
  long acknowledged = 0;
  long held = 0;
  long kept = 0;
  std::istringstream(result.out) >> status >> acknowledged >> held >> kept;
  EXPECT_EQ(status, 1) << result;
  EXPECT_GT(acknowledged, 0);
  EXPECT_THAT(kept, testing::AnyOf(acknowledged, acknowledged + 1));
}

INSTANTIATE_TEST_SUITE_P(, DurableUnlock, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

// Runs the programs that are made of takeover.h. The parameter is the page policy.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

class Takeover : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  // No test depends on how long a parent takes to exit.
  Command play(const std::string& name, const std::string& path = "fork/takeover") const {
    return program({path, name}).env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_WAIT", "60"}});
  }

  // What the parent and all its descendants have written by the time they have all gone.
  static Result run_family(const Command& command) {
    Process parent = command.start();
    Result result = parent.wait();
    EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
    result.out = parent.out();
    result.err = parent.err();
    return result;
  }

  // Leaves the child waiting for the end of its input.
  static Process start_until_ready(Command command) {
    Process parent = command.piped_stdin().start();
    EXPECT_TRUE(parent.wait().ok());
    EXPECT_TRUE(eventually([&] { return parent.out() == "ready\n"; })) << parent.err();
    return parent;
  }

  static void let_go(Process& parent) {
    parent.close_input();
    EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
    EXPECT_EQ(parent.err(), "");
  }

  void expect_kept(const Command& command, const std::string& shown) const {
    EXPECT_TRUE(ran_quietly(run_family(command)));
    EXPECT_EQ(output_of(play("show")), shown + "\n");
    EXPECT_TRUE(passed(tool({"check", store_}).run()));
  }

  // `child` runs child_takes_no_lock().
  void expect_a_warning_at_any_end(const Command& child) const {
    for (const auto& [ending, status] : {std::pair("terminate", -SIGTERM),
                                         {"reset", -SIGTERM},
                                         {"one_shot", -SIGTERM},
                                         {"suspended", -SIGTERM},
                                         {"_Fork", -SIGTERM},
                                         {"abort", -SIGABRT},
                                         {"fault", -SIGSEGV},
                                         {"exit_group", 0}}) {
      SCOPED_TRACE(ending);
      Command command = Command(child).arg(ending).env("NVTHREADS_WAIT", "0");
      EXPECT_EQ(output_of(command), std::to_string(status) + "\n");
      const Result result = command.arg("write").run();
      EXPECT_EQ(result.out, std::to_string(status) + "\n");
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }

  // `child` runs child_only_tries_to_lock().
  void expect_no_acknowledgement(const Command& child) const {
    for (const std::string sync : {"background", "unlock"}) {
      SCOPED_TRACE(sync);
      Command command = Command(child).env({{"NVTHREADS_SYNC", sync}, {"NVTHREADS_WAIT", "0"}});
      EXPECT_EQ(output_of(command), "unlocked\n0\n");
      const Result result = command.arg("write").run();
      EXPECT_EQ(result.out, sync == "unlock" ? "1\n" : "unlocked\n1\n");
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }
};

}  // namespace nvtest

// What the tests of the commands for snapshots share.
#pragma once

#include <functional>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {

class SnapshotFixture : public StoreFixture {
 protected:
  void succeed(const Arguments& arguments) const { ASSERT_TRUE(ran_quietly(tool(arguments).run())); }

  Arguments snapshots_of(const std::string& store) const {
    const std::string json = output_of(tool({"snapshots", "--json", store}));
    Arguments names;
    for (size_t i = 0; i < json_size(json, "snapshots"); ++i)
      names.push_back(json_string(json, "snapshots/" + std::to_string(i) + "/name"));
    return names;
  }

  // Kills the command at each of its changes to a file, or outside a soak at a few, each time in a new copy
  // of the store. The last run is left to end. `judge` follows every run.
  void kill_at_each_step(const Arguments& arguments, const std::function<void()>& judge) const {
    output_of(Command(dir_, {"cp", "-a", store_, "original"}));
    for (int step = 1;; step += soaking() ? 1 : 1 + step / 4) {
      SCOPED_TRACE("killed before change " + std::to_string(step));
      Command command(dir_, {program_path("cli/killer"), std::to_string(step), command_path()});
      for (const std::string& argument : arguments) command.arg(argument);
      const Result result = command.run();
      judge();
      if (result.signal != SIGKILL || HasFailure()) {
        EXPECT_TRUE(ran_quietly(result));
        EXPECT_GT(step, 1);
        return;
      }
      remove_tree(store_);
      output_of(Command(dir_, {"cp", "-a", "original", store_}));
    }
  }
};

}  // namespace nvtest

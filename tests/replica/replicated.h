// Tests of a store with a replica, which ledger.c writes and can verify.
#pragma once

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {

class Replicated : public StoreFixture {
 protected:
  Command alone(Arguments orders, size_t mirror = 0) const {
    orders.insert(orders.begin(), "replica/ledger");
    return program(orders).env(settings_).env("NVTHREADS_STORE", mirrors_[mirror]);
  }
  Command ledger(const Arguments& orders) const { return alone(orders).env("NVTHREADS_REPLICA", replica_); }

  Command on_pair(Arguments arguments) const {
    arguments.insert(arguments.end(), {"--replica", replica_, store_});
    return tool(arguments);
  }

  // The last number that the program printed, or -1.
  static long last_step(const std::string& output) {
    const size_t space = output.rfind(' ');
    return space == std::string::npos ? -1 : std::stol(output.substr(space));
  }

  static long verified_by(const Command& command) {
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
    return last_step(result.out);
  }

  // Each mirror by itself must be sound, and have that many steps. They are no pair afterwards.
  void expect_both_have(long steps) const {
    for (size_t mirror = 0; mirror < 2; ++mirror) {
      EXPECT_TRUE(ran_quietly(tool({"check", mirrors_[mirror]}).run()));
      EXPECT_EQ(verified_by(alone({"verify"}, mirror)), steps) << mirrors_[mirror];
    }
  }

  const std::filesystem::path replica_ = dir_ / "replica";
  const std::array<std::filesystem::path, 2> mirrors_{store_, replica_};
  // The simulated medium does not wait for the disk.
  std::map<std::string, std::string> settings_{{"NVTHREADS_SIMULATION", soaking() ? "" : dir_.path()}};
};

}  // namespace nvtest

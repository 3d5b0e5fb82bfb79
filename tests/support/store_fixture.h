// For the tests of programs that use a store: a directory with a store in it, and ways to look at it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>

#include "support/command.h"
#include "support/json.h"
#include "support/outcomes.h"
#include "support/paths.h"

namespace nvtest {

using testing::HasSubstr;

inline constexpr long long kMiB = 1 << 20;
// What a canary adds to an object of whole spans.
inline constexpr long long kSpan = 1 << 16;

class StoreFixture : public testing::Test {
 protected:
  // A program, named as for program_path(), and its arguments. It uses `store_`.
  Command program(Arguments arguments) const {
    arguments[0] = program_path(arguments[0]);
    return Command(dir_, arguments).env("NVTHREADS_STORE", store_);
  }

  Command example(const std::string& name) const {
    return Command(dir_, {example_path(name)}).env("NVTHREADS_STORE", store_);
  }

  Command tool(Arguments arguments) const {
    arguments.insert(arguments.begin(), command_path());
    return {dir_, arguments};
  }

  // Runs `script` with a file system of that size at "disk", the program `name` as $0 and the command as
  // $1.
  Command on_small_disk(const std::string& size, const std::string& name, const std::string& script) const {
    return {dir_,
            {"unshare", "--map-root-user", "--mount", "sh", "-ec",
             "mkdir -p disk; mount -t tmpfs -o size=" + size + " none disk; " + script, program_path(name),
             command_path()}};
  }

  // Replaces the store with one that is kept in tests/fixtures.
  void unpack_store(const std::string& name) const {
    remove_tree(store_);
    create_directory(store_);
    EXPECT_TRUE(ran_quietly(Command(dir_, {"tar", "-xzm", "--no-same-owner", "-C", store_})
                                .stdin_from(source_dir() / "tests/fixtures" / (name + ".tar.gz"))
                                .run()));
  }

  // For a program that crashes on a new store, and checks what it recovers in the next run.
  static void expect_recovery(const Command& command) {
    ASSERT_TRUE(was_killed(command.run()));
    EXPECT_TRUE(ran_quietly(command.run()));
  }

  std::string statistics_of(Command command) const {
    EXPECT_TRUE(ran_quietly(command.env("NVTHREADS_STATS", statistics_).run()));
    return read_file(statistics_);
  }

  std::string inspect() const { return output_of(tool({"inspect", "--json", store_})); }

  // A program that has the store open until it is killed.
  Process hold_store() const {
    Process holder = program({"api/counter", "hold"}).start();
    EXPECT_TRUE(holder.wait_for_output("\n")) << holder.err();
    return holder;
  }

  static void kill_and_reap(Process& process) {
    process.signal(SIGKILL);
    EXPECT_TRUE(was_killed(process.wait()));
    EXPECT_THAT(process.left_behind(), testing::IsEmpty());
  }

  long long disk_usage() const {
    long long bytes = 0;
    for (const auto& entry : std::filesystem::directory_iterator(store_)) {
      struct stat status = {};
      or_throw(stat(entry.path().c_str(), &status), entry.path());
      bytes += status.st_blocks * 512;
    }
    return bytes;
  }

  const TempDir dir_;
  const std::filesystem::path store_ = dir_ / "store";
  const std::filesystem::path statistics_ = dir_ / "statistics.json";
};

}  // namespace nvtest

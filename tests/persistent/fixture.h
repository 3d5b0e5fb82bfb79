// What the tests of the programs in this folder share: a directory with a store in it, and ways to look at
// it.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <csignal>
#include <map>

#include "support/command.h"
#include "support/json.h"
#include "support/paths.h"

namespace nvtest {

using Arguments = std::vector<std::string>;
using testing::HasSubstr;

inline constexpr long long kMiB = 1 << 20;
// What a canary adds to an object of whole spans.
inline constexpr long long kSpan = 1 << 16;

// Status 0 and nothing on standard error: the library is silent unless something is wrong.
inline testing::AssertionResult ran_quietly(const Result& result) {
  if (result.ok() && result.err.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result;
}

// Shows the end of standard error, where a failed check is.
inline testing::AssertionResult passed(const Result& result) {
  if (result.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << result.exit_code << ", signal " << result.signal << "\n"
                                     << result.err.substr(result.err.size() -
                                                          std::min<size_t>(result.err.size(), 2000));
}

inline testing::AssertionResult was_killed(const Result& result) {
  if (result.signal == SIGKILL) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result;
}

// One line from the library, which holds all of `words`.
inline testing::AssertionResult is_one_message(const std::string& text, const Arguments& words) {
  if (!text.starts_with("nvthreads: ") || text.find('\n') != text.size() - 1)
    return testing::AssertionFailure() << "not one line that begins \"nvthreads: \": " << text;
  for (const std::string& word : words)
    if (text.find(word) == std::string::npos)
      return testing::AssertionFailure() << word << " is not in " << text;
  return testing::AssertionSuccess();
}

inline testing::AssertionResult was_refused(const Result& result, const Arguments& words) {
  if (result.exit_code <= 0 || !result.out.empty()) return testing::AssertionFailure() << result;
  return is_one_message(result.err, words);
}

// Skips holes, because a store's files may be vast and sparse.
inline size_t hash_of_data(const std::filesystem::path& path) {
  const Descriptor file(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
  size_t hash = 0;
  std::string block(4096, 0);
  for (off_t at = 0; (at = lseek(file.get(), at, SEEK_DATA)) >= 0; at += static_cast<off_t>(block.size())) {
    const size_t size = or_throw(pread(file.get(), block.data(), block.size(), at), path);
    const std::string_view data(block.data(), size);
    if (data.find_first_not_of('\0') != data.npos)
      hash = hash * 31 + at + std::hash<std::string_view>()(data);
  }
  return hash;
}

// Equal before and after, if nothing changed the directory's files.
inline std::map<std::string, std::string> fingerprint(const std::filesystem::path& directory) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(directory))
    files[entry.path().filename()] = std::to_string(entry.file_size()) + " bytes, hash " +
                                     std::to_string(hash_of_data(entry.path())) + ", written at " +
                                     std::to_string(entry.last_write_time().time_since_epoch().count());
  return files;
}

class StoreFixture : public testing::Test {
 protected:
  // A program of this folder, and its arguments. It uses `store_`.
  Command program(Arguments arguments) const {
    arguments[0] = persistent_path(arguments[0]);
    return Command(dir_, arguments).env("NVTHREADS_STORE", store_);
  }

  Command tool(Arguments arguments) const {
    arguments.insert(arguments.begin(), command_path());
    return {dir_, arguments};
  }

  // The standard output of a run that must succeed in silence.
  static std::string output_of(const Command& command) {
    const Result result = command.run();
    EXPECT_TRUE(ran_quietly(result));
    return result.out;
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
    Process holder = program({"counter", "hold"}).start();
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

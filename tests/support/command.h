// Starts programs for tests:
//
//   TempDir dir;
//   Result result = Command(dir, {"pigz", "-p2", "input"}).preload().env("NVTHREADS_PAGES", "private").run();
//   EXPECT_TRUE(result.ok()) << result;
//
// A program runs in `dir`, which also holds its HOME, TMPDIR and XDG_STATE_HOME (`dir`/state). It inherits
// the rest of the environment, without LD_PRELOAD and the NVTHREADS_ settings. A Command can be started many
// times.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/files.h"
#include "support/process.h"

namespace nvtest {

using Arguments = std::vector<std::string>;

class Command {
 public:
  Command(const TempDir& dir, Arguments arguments);

  Command& arg(std::string argument);
  Command& env(const std::string& name, std::string value);
  Command& env(const std::map<std::string, std::string>& variables);
  Command& unset_env(const std::string& name);
  // Sets LD_PRELOAD to the library.
  Command& preload();
  Command& working_directory(const std::filesystem::path& path);
  // Standard input is /dev/null unless one of these is called. A relative path starts at `dir`.
  Command& stdin_from(const std::filesystem::path& path);
  Command& piped_stdin();
  // When the tests run as root: as "nobody", who is given `dir`, and copies of the build products.
  Command& as_ordinary_user();
  Command& under_docker_filter();

  // Throws if the program cannot be executed.
  Process start() const;
  // Starts it, waits for it, and fails the test if it leaves a process behind.
  Result run(Duration deadline = kDefaultDeadline) const;

 private:
  LaunchPlan plan() const;

  std::filesystem::path dir_;
  std::filesystem::path working_directory_;
  std::filesystem::path stdin_path_ = "/dev/null";
  Arguments arguments_;
  std::map<std::string, std::string> environment_;
  bool piped_stdin_ = false;
  bool ordinary_user_;
  bool filtered_;
};

}  // namespace nvtest

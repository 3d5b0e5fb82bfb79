#include "support/command.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "support/docker_filter.h"
#include "support/mode.h"
#include "support/ordinary_user.h"
#include "support/paths.h"

namespace nvtest {
namespace {

std::map<std::string, std::string> inherited_environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; entry++) {
    const std::string text = *entry;
    const size_t equals = text.find('=');
    const std::string name = text.substr(0, equals);
    // Under `make test`, make's own variables would tie a make that a test starts to a closed job server.
    const bool is_from_make = name.starts_with("MAKE") || name == "MFLAGS";
    if (name.starts_with("NVTHREADS_") || name == "LD_PRELOAD" || is_from_make) continue;
    variables[name] = text.substr(equals + 1);
  }
  return variables;
}

// A file rather than a pipe, so that the program never blocks on a test that is not reading.
Descriptor capture_file() {
  Descriptor file(or_throw(memfd_create("output", MFD_CLOEXEC), "memfd_create"));
  or_throw(fcntl(file.get(), F_SETFL, O_APPEND), "fcntl");
  return file;
}

}  // namespace

Command::Command(const TempDir& dir, Arguments arguments)
    : dir_(dir.path()),
      working_directory_(dir.path()),
      arguments_(std::move(arguments)),
      environment_(inherited_environment()),
      ordinary_user_(confined()),
      filtered_(confined()) {
  env("HOME", dir_).env("TMPDIR", dir_).env("XDG_STATE_HOME", dir_ / "state").env("LC_ALL", "C");
}

Command& Command::arg(std::string argument) {
  arguments_.push_back(std::move(argument));
  return *this;
}

Command& Command::env(const std::string& name, std::string value) {
  environment_[name] = std::move(value);
  return *this;
}

Command& Command::env(const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables) env(name, value);
  return *this;
}

Command& Command::unset_env(const std::string& name) {
  environment_.erase(name);
  return *this;
}

Command& Command::preload() { return env("LD_PRELOAD", library_path()); }

Command& Command::working_directory(const std::filesystem::path& path) {
  working_directory_ = dir_ / path;
  return *this;
}

Command& Command::stdin_from(const std::filesystem::path& path) {
  stdin_path_ = dir_ / path;
  return *this;
}

Command& Command::piped_stdin() {
  piped_stdin_ = true;
  return *this;
}

Command& Command::as_ordinary_user() {
  ordinary_user_ = true;
  return *this;
}

Command& Command::under_docker_filter() {
  filtered_ = true;
  return *this;
}

LaunchPlan Command::plan() const {
  LaunchPlan plan;
  plan.arguments = arguments_;
  plan.directory = working_directory_;
  plan.drop_root = ordinary_user_ && geteuid() == 0;
  if (filtered_) plan.filter = &docker_filter();

  auto variables = environment_;
  // A linked program's run path names the original build directory.
  if (plan.drop_root) variables["LD_LIBRARY_PATH"] = build_dir() / "lib";
  for (const auto& [name, value] : variables)
    plan.environment.push_back(std::string(name).append("=").append(value));

  if (plan.drop_root) {
    for (std::string& argument : plan.arguments) argument = with_staged_paths(argument);
    for (std::string& variable : plan.environment) variable = with_staged_paths(variable);
  }
  return plan;
}

Process Command::start() const {
  Pipe input;
  if (piped_stdin_) {
    input = make_pipe();
  } else {
    input.reader = Descriptor(or_throw(open(stdin_path_.c_str(), O_RDONLY | O_CLOEXEC), stdin_path_));
  }
  Descriptor out = capture_file();
  Descriptor err = capture_file();

  LaunchPlan launch_plan = plan();
  launch_plan.streams[STDIN_FILENO] = input.reader.get();
  launch_plan.streams[STDOUT_FILENO] = out.get();
  launch_plan.streams[STDERR_FILENO] = err.get();
  if (launch_plan.drop_root) give_to_ordinary_user(dir_);
  return {launch(std::move(launch_plan)), std::move(input.writer), std::move(out), std::move(err)};
}

Result Command::run(Duration deadline) const {
  Process process = start();
  process.close_input();
  Result result = process.wait(deadline);
  EXPECT_EQ(process.left_behind(), std::vector<pid_t>())
      << arguments_[0] << " left processes behind; it " << result;
  return result;
}

}  // namespace nvtest

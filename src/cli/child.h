// Running another program with a limit.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace nv::cli {

// From now on, a signal that would end the command makes run_child() throw instead, so that files are cleaned
// up.
void catch_interruptions();

struct Streams {
  std::filesystem::path input;  // If empty, our own, unless that is a terminal.
  std::filesystem::path output;
  bool with_errors;  // Otherwise they go to our own standard error.
};

// Runs `body` in a child with a process group of its own, and kills that group once the child has ended, or
// `has_had_enough` says so. Returns the wait status, or nothing in the second case.
std::optional<int> run_child(const Streams& streams, const std::function<int()>& body,
                             const std::function<bool()>& has_had_enough);

// As in "exited with status 1".
std::string describe_status(int status);

}  // namespace nv::cli

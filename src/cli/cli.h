// The cli layer: the nvthreads command. main.cpp has the table of commands.
//
// Invariants:
//   - A command that only looks at a store reads a store::Snapshot, and never takes the writer's lock.
//   - A command returns its exit status. An exception that reaches main() is printed, and gives kFailed.
//
// It is an ordinary program with one thread and the C++ library, and the runtime never calls it. It links os,
// config and store; of the layers above, only the heap's arena and the features' folders stored/. Features
// join in through extension.h.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "store/error.h"

namespace nv::cli {

enum Status : int { kFine = 0, kFailed = 1, kWrongUsage = 2 };
// For a program that could not be started, as shells have them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// What follows the command's name. A null pointer follows them.
using Arguments = std::span<char*>;

int run(Arguments arguments);
int inspect(Arguments arguments);
int recover(Arguments arguments);
int check(Arguments arguments);
int collect_garbage(Arguments arguments);
int backup(Arguments arguments);
int snapshot(Arguments arguments);
int list_snapshots(Arguments arguments);
int restore(Arguments arguments);
int crashtest(Arguments arguments);
int doctor(Arguments arguments);
int print_help();

// Prints one line to stderr, and returns the status.
int complain(int status, std::string_view message);
// The same, with the usage of the command that is running.
int complain_of_usage(const std::string& reason);
inline int complain(const store::Error& error) { return complain(kFailed, error.message.view()); }

// Executes the program under the library. Returns a status, after complaining, if it cannot.
int become_program(Arguments arguments);

// Beside this command, or else by its bare name, for the loader to find.
std::string library_path();

}  // namespace nv::cli

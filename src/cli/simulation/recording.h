// One run of a user's program on the simulated medium, kept in a directory.
#pragma once

#include <filesystem>

#include "cli/cli.h"
#include "os/clock.h"

namespace nv::cli {

// Beside the trace and the output: the store that the run began with, and what identifies the program.
constexpr const char* kInitialStore = "initial";
constexpr const char* kIdentityFile = "program";

// Changes when the program is rebuilt, or is given other arguments or settings.
std::string identify(Arguments program);

// Runs the program until it ends, or `limit` has passed, on a copy of `initial` unless that is empty. Throws
// if it fails.
void record(Arguments program, const std::string& initial, Duration limit,
            const std::filesystem::path& directory);

// Makes the programs that this process starts use the store in that directory, whatever they ask for.
void direct_to(const std::filesystem::path& simulation);

std::string read_whole(const std::filesystem::path& path);
void write_whole(const std::filesystem::path& path, std::string_view contents);

}  // namespace nv::cli

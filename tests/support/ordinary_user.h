// What it takes for tests that run as root to start a program without privileges.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace nvtest {

// The user and the group "nobody".
inline constexpr uid_t kOrdinaryId = 65534;

// The checkout may be closed to that user. Returns `text` with every path into the build directory replaced
// by one into a readable copy, which is made on first use.
std::string with_staged_paths(std::string text);

void give_to_ordinary_user(const std::filesystem::path& tree);

// Returns false, with errno, on failure. Safe between fork and exec.
bool become_ordinary_user();

}  // namespace nvtest

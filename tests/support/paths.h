// Where the build products are. They are found relative to the test binary, so any BUILD directory works.
#pragma once

#include <filesystem>
#include <string>

namespace nvtest {

const std::filesystem::path& build_dir();
std::filesystem::path source_dir();

inline std::string library_path() { return build_dir() / "lib/libnvthreads.so"; }
inline std::string command_path() { return build_dir() / "bin/nvthreads"; }
inline std::string example_path(const std::string& name) { return build_dir() / "examples" / name; }
// The program that is built from tests/NAME.c or tests/NAME.cpp.
inline std::string program_path(const std::string& name) { return build_dir() / "tests" / name; }

}  // namespace nvtest

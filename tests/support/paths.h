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
inline std::string conformance_path(const std::string& name) {
  return build_dir() / "tests/conformance" / name;
}
inline std::string persistent_path(const std::string& name) {
  return build_dir() / "tests/persistent" / name;
}

}  // namespace nvtest

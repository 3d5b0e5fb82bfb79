#include "support/paths.h"

namespace nvtest {

const std::filesystem::path& build_dir() {
  static const auto directory = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  return directory;
}

std::filesystem::path source_dir() { return NVTEST_SOURCE_DIR; }

}  // namespace nvtest

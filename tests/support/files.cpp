#include "support/files.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace nvtest {

namespace fs = std::filesystem;

std::string read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category(), "read " + path.string());
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

void write_file(const fs::path& path, std::string_view content) {
  std::ofstream file(path, std::ios::binary);
  file << content << std::flush;
  if (!file) throw std::system_error(errno, std::generic_category(), "write " + path.string());
}

void remove_tree(const fs::path& root) {
  std::error_code ignored;
  if (fs::is_directory(fs::symlink_status(root, ignored))) {
    fs::permissions(root, fs::perms::owner_all, fs::perm_options::add, ignored);
    for (const auto& entry : fs::directory_iterator(root, ignored)) remove_tree(entry.path());
  }
  fs::remove(root, ignored);
}

TempDir::TempDir(const fs::path& parent) {
  std::string name = parent / "nvtest-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::system_error(errno, std::generic_category(), name);
  path_ = fs::canonical(name);
  // A program that runs as an ordinary user must be able to reach what is inside.
  fs::permissions(path_, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
}

}  // namespace nvtest

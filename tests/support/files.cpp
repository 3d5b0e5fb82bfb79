#include "support/files.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/descriptor.h"

namespace nvtest {

namespace fs = std::filesystem;

namespace {

// Skips holes, because a store's files may be vast and sparse.
size_t hash_of_data(const fs::path& path) {
  const Descriptor file(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
  size_t hash = 0;
  std::string block(4096, 0);
  for (off_t at = 0; (at = lseek(file.get(), at, SEEK_DATA)) >= 0; at += static_cast<off_t>(block.size())) {
    const size_t size = or_throw(pread(file.get(), block.data(), block.size(), at), path);
    const std::string_view data(block.data(), size);
    if (data.find_first_not_of('\0') != std::string_view::npos)
      hash = hash * 31 + at + std::hash<std::string_view>()(data);
  }
  return hash;
}

}  // namespace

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

void overwrite(const fs::path& path, size_t offset, std::string_view bytes) {
  std::fstream stream(path, std::ios::in | std::ios::out | std::ios::binary);
  stream.seekp(static_cast<std::streamoff>(offset)).write(bytes.data(), std::ssize(bytes));
}

std::map<std::string, std::string> fingerprint(const fs::path& directory) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::directory_iterator(directory))
    files[entry.path().filename()] = std::to_string(entry.file_size()) + " bytes, hash " +
                                     std::to_string(hash_of_data(entry.path())) + ", written at " +
                                     std::to_string(entry.last_write_time().time_since_epoch().count());
  if (const auto lock = files.find("writer.lock"); lock != files.end()) lock->second = "exists";
  return files;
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

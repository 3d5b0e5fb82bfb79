// Files, and a directory that lasts as long as a test.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace nvtest {

// Both throw on failure.
std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view content);

// Writes within a file, as damage would. A file that is missing stays so.
void overwrite(const std::filesystem::path& path, size_t offset, std::string_view bytes);

// Equal before and after, if nothing changed the directory's files. Whoever locks a store leaves a mark in
// its lock's file, even to refuse it, so that does not count.
std::map<std::string, std::string> fingerprint(const std::filesystem::path& directory);

// Removes a tree, even one in which a test has made directories read-only.
void remove_tree(const std::filesystem::path& root);

class TempDir {
 public:
  explicit TempDir(const std::filesystem::path& parent);
  TempDir() : TempDir(std::filesystem::temp_directory_path()) {}

  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { remove_tree(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace nvtest

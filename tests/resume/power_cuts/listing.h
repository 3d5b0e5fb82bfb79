// All that a tree of real files holds, for comparing it with another.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace nvtest {

class Listing {
 public:
  Listing() = default;
  explicit Listing(const std::filesystem::path& root);

  // Leaves out a directory, by its path from the root.
  Listing without(const std::filesystem::path& directory) const;
  // Returns their names.
  std::vector<std::string> take_out_ending_in(std::string_view ending);
  bool has(const std::string& name) const { return entries_.contains(name); }
  // A line for each file that differs in its contents, its mode or its other names.
  std::string differences_from(const Listing& expected) const;

 private:
  struct Entry {
    uint32_t mode;
    uint64_t inode;
    std::string contents;
  };

  std::string first_name_of(const Entry& entry) const;

  std::map<std::string, Entry> entries_;
};

}  // namespace nvtest

#include "resume/power_cuts/listing.h"

#include <sys/stat.h>

#include <algorithm>
#include <sstream>

#include "support/descriptor.h"
#include "support/files.h"

namespace nvtest {

namespace fs = std::filesystem;

Listing::Listing(const fs::path& root) {
  for (const fs::path& path : fs::recursive_directory_iterator(root)) {
    struct stat status {};
    or_throw(lstat(path.c_str(), &status), path);
    Entry entry{status.st_mode, status.st_ino, {}};
    if (S_ISREG(status.st_mode)) entry.contents = read_file(path);
    if (S_ISLNK(status.st_mode)) entry.contents = fs::read_symlink(path);
    entries_.emplace(path.lexically_relative(root), std::move(entry));
  }
}

Listing Listing::without(const fs::path& directory) const {
  Listing rest = *this;
  std::erase_if(rest.entries_,
                [&](const auto& entry) { return (entry.first + "/").starts_with(directory.native() + "/"); });
  return rest;
}

std::vector<std::string> Listing::take_out_ending_in(std::string_view ending) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (name.ends_with(ending)) names.push_back(name);
  }
  for (const std::string& name : names) entries_.erase(name);
  return names;
}

std::string Listing::first_name_of(const Entry& entry) const {
  return std::ranges::find_if(entries_, [&](const auto& each) { return each.second.inode == entry.inode; })
      ->first;
}

std::string Listing::differences_from(const Listing& expected) const {
  std::ostringstream lines;
  for (const auto& [path, entry] : expected.entries_) {
    if (!entries_.contains(path)) lines << path << " is missing\n";
  }
  for (const auto& [path, found] : entries_) {
    if (!expected.entries_.contains(path)) {
      lines << path << " should not be there\n";
      continue;
    }
    const Entry& wanted = expected.entries_.at(path);
    if (found.mode != wanted.mode)
      lines << path << " has the mode " << std::oct << found.mode << ", not " << wanted.mode << std::dec
            << '\n';
    if (first_name_of(found) != expected.first_name_of(wanted))
      lines << path << " is a name of " << first_name_of(found) << ", not of "
            << expected.first_name_of(wanted) << '\n';
    if (found.contents == wanted.contents) continue;
    lines << path << " has " << found.contents.size() << " bytes for " << wanted.contents.size()
          << ", and differs from byte "
          << std::ranges::mismatch(found.contents, wanted.contents).in1 - found.contents.begin() << '\n';
  }
  return lines.str();
}

}  // namespace nvtest

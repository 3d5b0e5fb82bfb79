// Keeping a sealed thread out of some directories.
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>

#include "features/views/sealing/seal.h"
#include "os/files/file.h"
#include "os/files/opened.h"
#include "os/files/paths.h"

namespace nv::views {
namespace {

constexpr uint64_t kFileRights = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE;
// All that the first version of Landlock can deny, apart from listing and executing.
constexpr uint64_t kRights =
    (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1) & ~(LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE);

using Paths = std::initializer_list<std::string_view>;

// Without the second version's right, no file can move between directories.
uint64_t directory_rights() {
  constexpr uint64_t kRefer = 2 * LANDLOCK_ACCESS_FS_MAKE_SYM;
  return kRights |
         (os::sys(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION) >= 2 ? kRefer
                                                                                                 : 0);
}

void allow(const os::Opened& ruleset, const os::File& directory, const char* name) {
  const os::Opened entry(directory.call(SYS_openat, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (entry.call(SYS_fstat, &status) != 0 || S_ISLNK(status.st_mode)) return;
  const landlock_path_beneath_attr rule{S_ISDIR(status.st_mode) ? directory_rights() : kFileRights,
                                        entry.number()};
  ruleset.call(SYS_landlock_add_rule, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

// Landlock only allows, so this allows all in a directory that does not lead to one of the paths.
void allow_siblings(const os::Opened& ruleset, std::string_view parent, Paths denied) {
  os::File directory;
  if (directory.open(os::Text::of(parent, "/").c_str(), O_RDONLY | O_DIRECTORY) != 0) return;
  directory.for_each_entry([&](const char* name) {
    const os::Text path = os::Text::of(parent, "/", name);
    if (std::string_view(name) == "." || std::string_view(name) == "..") return;
    if (std::ranges::none_of(denied, [&](std::string_view each) { return os::is_within(each, path.view()); }))
      allow(ruleset, directory, name);
  });
}

}  // namespace

bool keep_from_files(Paths directories) {
  // Later headers have more fields, which stay zero.
  landlock_ruleset_attr attributes{};
  attributes.handled_access_fs = directory_rights();
  const os::Opened ruleset(os::sys(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0));
  if (!ruleset.is_open()) return false;
  allow_siblings(ruleset, "", directories);
  for (const std::string_view path : directories) {
    for (size_t end = path.find('/', 1); end != std::string_view::npos; end = path.find('/', end + 1))
      allow_siblings(ruleset, {path.data(), end}, directories);
  }
  return ruleset.call(SYS_landlock_restrict_self, 0) == 0;
}

}  // namespace nv::views

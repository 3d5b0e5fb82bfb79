// Regular files that the job has removed, which are kept for as long as a commit from before that is.
//
// A stash is another name of the file in the directory "undo", or a copy there. A copy would come back
// without the file's other names, so such a file also gets a hidden name on its own file system. The symbolic
// link STASH.link has that one's portable path.
#pragma once

#include <linux/limits.h>
#include <sys/stat.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::resume {

// The job's listings leave out the names that begin so.
constexpr std::string_view kHiddenPrefix = ".nvthreads-kept-";

struct Stash {
  uint64_t epoch;
  uint64_t number;  // 0 for none.

  static Stash named(std::string_view name);
  // The one that is another name of this file.
  static Stash find(const struct stat& status);

  os::Text name() const { return os::Text::of(epoch, ".", number); }
  // The file itself if it is to be had, and else its copy.
  os::Text path() const;

  // Keeps the file durably. Returns 0 or an error.
  long keep(const os::Text& file, const struct stat& status) const;
  void discard() const;
};

// Copies the contents and the attributes, durably. Returns 0 or an error.
long copy_file(const os::Text& from, const os::Text& to);

// Visits the name of each extended attribute.
template <class Visit>
void for_each_extended(const os::Text& path, Visit visit) {
  if (os::sys(SYS_llistxattr, path.c_str(), nullptr, 0) <= 0) return;
  const os::ScopedArray<char> names(XATTR_LIST_MAX);
  const long size = os::sys(SYS_llistxattr, path.c_str(), names.begin(), names.size());
  for (std::string_view rest(names.begin(), std::max(size, 0L)); !rest.empty();)
    visit(os::take_until(rest, '\0').data());
}

}  // namespace nv::resume

// Listing a file's extended attributes.
#pragma once

#include <linux/limits.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::resume {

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

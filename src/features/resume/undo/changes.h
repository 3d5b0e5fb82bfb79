// Recording what the job does to names and attributes. Paths are absolute, and without symbolic links.
#pragma once

#include <sys/stat.h>

#include "os/range.h"
#include "os/text.h"

namespace nv::resume {

// The records that went before one call. Each function below returns once the change can be taken back.
struct Logged {
  uint64_t epoch = 0;  // 0 if there are none.
  ByteRange offsets;
  uint64_t serial = 0;  // Of a file that is being created.

  // Returns the call's result. If it failed, a rollback passes the records over.
  long finish(long result) const;
};

Logged before_creating(const os::Text& path);
// For a regular file with no contents; see writes.h.
Logged before_creating_file(const os::Text& path, bool is_exclusive);
Logged before_removing(const os::Text& path);
Logged before_renaming(const os::Text& from, const os::Text& to);

enum class Attribute : uint8_t { kMode, kOwner, kTimes, kExtended, kInodeFlags };
// `name` is that of an extended attribute.
Logged before_changing(const os::Text& path, Attribute attribute, const char* name = "");

// This one only lets a later run know.
void before_spawning();

}  // namespace nv::resume

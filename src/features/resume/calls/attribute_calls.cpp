// The calls that change modes, owners, times and extended attributes.
#include <fcntl.h>
#include <linux/limits.h>

#include "features/resume/calls/calls.h"
#include "features/resume/calls/path_argument.h"
#include "features/resume/committer.h"
#include "features/resume/paths.h"
#include "features/resume/undo/changes.h"
#include "features/resume/undo/mapping_watch.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

constexpr long kChangeModeAt2 = 452;
constexpr uint8_t kNoFlags = 0;

enum class Naming : uint8_t { kDescriptor, kPath, kLink, kAt };

struct AttributeCall {
  long number;
  Attribute attribute;
  Naming naming;
  uint8_t flags = kNoFlags;  // The argument that may have AT_SYMLINK_NOFOLLOW.
};

constexpr AttributeCall kAttributeCalls[] = {
    {SYS_chmod, Attribute::kMode, Naming::kPath},
    {SYS_fchmod, Attribute::kMode, Naming::kDescriptor},
    {SYS_fchmodat, Attribute::kMode, Naming::kAt},
    {kChangeModeAt2, Attribute::kMode, Naming::kAt, 3},
    {SYS_chown, Attribute::kOwner, Naming::kPath},
    {SYS_lchown, Attribute::kOwner, Naming::kLink},
    {SYS_fchown, Attribute::kOwner, Naming::kDescriptor},
    {SYS_fchownat, Attribute::kOwner, Naming::kAt, 4},
    {SYS_utime, Attribute::kTimes, Naming::kPath},
    {SYS_utimes, Attribute::kTimes, Naming::kPath},
    {SYS_futimesat, Attribute::kTimes, Naming::kAt},
    {SYS_utimensat, Attribute::kTimes, Naming::kAt, 3},
    {SYS_setxattr, Attribute::kExtended, Naming::kPath},
    {SYS_lsetxattr, Attribute::kExtended, Naming::kLink},
    {SYS_fsetxattr, Attribute::kExtended, Naming::kDescriptor},
    {SYS_removexattr, Attribute::kExtended, Naming::kPath},
    {SYS_lremovexattr, Attribute::kExtended, Naming::kLink},
    {SYS_fremovexattr, Attribute::kExtended, Naming::kDescriptor},
};

long change_attribute(Call& call, Next next, const os::Text& path, Attribute attribute) {
  char name[XATTR_NAME_MAX + 1] = {};
  if (path.empty() ||
      (attribute == Attribute::kExtended && process::read_user_string(name, sizeof name, call[1]) < 0))
    return next(call);
  await_first_commit();
  // Setting only its time of modification looks like a write.
  struct stat status {};
  if (attribute == Attribute::kTimes) os::sys(SYS_lstat, path.c_str(), &status);
  const OwnChange own(FileNumbers::of(status));
  const Logged logged = before_changing(path, attribute, name);
  return logged.finish(next(call));
}

long on_attribute_call(Call& call, Next next) {
  const AttributeCall& known = *std::ranges::find(kAttributeCalls, call.number, &AttributeCall::number);
  if (known.naming == Naming::kDescriptor)
    return change_attribute(call, next, name_of_open(call.integer(0)), known.attribute);
  const bool is_at = known.naming == Naming::kAt;
  const PathArgument path(call, is_at ? 1 : 0, is_at);
  const bool stays_at_link = known.naming == Naming::kLink ||
                             (known.flags != kNoFlags && (call[known.flags] & AT_SYMLINK_NOFOLLOW) != 0);
  return change_attribute(call, next, path.existing_name(!stays_at_link), known.attribute);
}

}  // namespace

void watch_attribute_calls() {
  for (const AttributeCall& each : kAttributeCalls) process::interpose({each.number}, on_attribute_call);
}

}  // namespace nv::resume

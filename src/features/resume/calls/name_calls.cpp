// The operations on names and attributes.
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include "features/resume/calls/calls.h"
#include "features/resume/calls/file_ids.h"
#include "features/resume/calls/path_argument.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/paths.h"
#include "features/resume/undo/changes.h"
#include "features/resume/undo/writes.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

bool is_exclusive(long flags) { return (flags & (O_TRUNC | O_EXCL)) != 0 && (flags & O_APPEND) == 0; }

void note_opened(int descriptor, long flags, const Logged& creation) {
  Mark& mark = mark_of(descriptor) = {};
  struct stat status {};
  if (os::sys(SYS_fstat, descriptor, &status) != 0 || mark_if_given(descriptor, status)) return;
  if (S_ISFIFO(status.st_mode))
    return block(os::Text::of("the pipe ", os::path_of(descriptor), " cannot be resumed"));
  if (!S_ISREG(status.st_mode)) return;
  note_own_opening(Inode::of(status));
  mark.is_exclusive = is_exclusive(flags);
  const os::Text path = os::path_of(descriptor);
  if (creation.serial != 0) note_created(path, status, creation.serial, mark.is_exclusive);
  // A file that is opened for both stays an input until it is written.
  if ((flags & (O_WRONLY | O_TRUNC)) == 0 && is_named(path, status)) note_input(path, status);
}

long open_existing(const FileOperation& operation, const PathArgument& path) {
  struct stat status {};
  const os::Text name = path.writable_file(status);
  if (name.empty()) return operation.proceed();
  await_first_commit();
  const Subject subject = Subject::at(name, status, is_exclusive(operation.flags));
  if ((operation.flags & O_TRUNC) != 0)
    return reshape(operation, subject, {0, static_cast<size_t>(status.st_size)}, 0);
  before_opening(subject);
  return operation.proceed();
}

long on_job_open(FileOperation& operation) {
  const PathArgument path(operation.file);
  const int flags = operation.flags;
  if ((flags & (O_PATH | O_DIRECTORY)) != 0) return operation.proceed();
  const os::Text new_name =
      (flags & O_CREAT) != 0 ? path.new_name((flags & (O_EXCL | O_NOFOLLOW)) == 0) : os::Text();
  Logged creation;
  long result = 0;
  if (!new_name.empty()) {
    await_first_commit();
    creation = before_creating_file(new_name, is_exclusive(flags));
    result = creation.finish(operation.proceed());
  } else if ((flags & (O_WRONLY | O_TRUNC)) != 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL)) {
    result = open_existing(operation, path);
  } else {
    result = operation.proceed();
  }
  if (result >= 0) note_opened(static_cast<int>(result), flags, creation);
  return result;
}

long create(const FileOperation& operation, const PathArgument& path) {
  const os::Text name = path.new_name(false);
  if (name.empty()) return operation.proceed();
  await_first_commit();
  const Logged logged = before_creating(name);
  return logged.finish(operation.proceed());
}

long on_create(FileOperation& operation) { return create(operation, PathArgument(operation.file)); }

long on_link(FileOperation& operation) {
  const PathArgument from(operation.source);
  return on_create(operation);
}

// Binding a local socket creates a file.
long on_bind(FileOperation& operation) {
  sockaddr_un address{};
  if (!process::nv_copy(&address, at(operation.buffer),
                        std::min<size_t>(operation.size, sizeof address - 1)) ||
      address.sun_family != AF_UNIX || address.sun_path[0] == '\0')
    return operation.proceed();
  long path = os::to_word(&address.sun_path[0]);
  return create(operation, PathArgument({AT_FDCWD, &path}));
}

long on_remove(FileOperation& operation) {
  const PathArgument path(operation.file);
  struct stat status {};
  const os::Text name = path.examine(status, false) == 0 ? path.changeable_name() : os::Text();
  if (name.empty()) return operation.proceed();
  await_first_commit();
  const Logged logged = before_removing(name);
  return logged.finish(operation.proceed());
}

long on_rename(FileOperation& operation) {
  // Nothing would tell whether an exchange had been made. Many file systems give this answer too.
  if ((operation.flags & ~RENAME_NOREPLACE) != 0) return -EINVAL;
  const PathArgument from(operation.source);
  const PathArgument to(operation.file);
  struct stat status {};
  const os::Text old_name = from.examine(status, false) == 0 ? from.changeable_name() : os::Text();
  const os::Text new_name = to.changeable_name();
  if (old_name.empty() || new_name.empty()) return operation.proceed();
  await_first_commit();
  const Logged logged = before_renaming(old_name, new_name);
  return logged.finish(operation.proceed());
}

long change_attribute(const FileOperation& operation, Attribute attribute) {
  const PathArgument argument(operation.file);
  const os::Text path = argument.existing_name((operation.flags & AT_SYMLINK_NOFOLLOW) == 0);
  char name[XATTR_NAME_MAX + 1] = {};
  if (path.empty() || (attribute == Attribute::kExtended &&
                       process::read_user_string(name, sizeof name, operation.buffer) < 0))
    return operation.proceed();
  await_first_commit();
  // Setting only its time of modification looks like a write.
  struct stat status {};
  if (attribute == Attribute::kTimes) os::sys(SYS_lstat, path.c_str(), &status);
  const OwnChange own(Inode::of(status));
  const Logged logged = before_changing(path, attribute, name);
  return logged.finish(operation.proceed());
}

template <Attribute kAttribute>
long on_attribute(FileOperation& operation) {
  const bool applies =
      kAttribute != Attribute::kInodeFlags || is_file_or_directory(operation.file.descriptor);
  return applies ? change_attribute(operation, kAttribute) : operation.proceed();
}

long on_lookup(FileOperation& operation) {
  const PathArgument path(operation.file);
  return operation.proceed();
}

long on_job_status(FileOperation& operation) {
  const long result = on_lookup(operation);
  if (const std::optional real = result == 0 && has_aliases() ? operation.status() : std::nullopt)
    operation.replace_status({shown_id(real->inode), real->size});
  return result;
}

}  // namespace

void watch_name_calls() {
  using enum FileOperation::Kind;
  handle_file_operations({kOpen}, on_job_open);
  handle_file_operations({kCreate}, on_create);
  handle_file_operations({kLink}, on_link);
  handle_file_operations({kBind}, on_bind);
  handle_file_operations({kRemove}, on_remove);
  handle_file_operations({kRename}, on_rename);
  handle_file_operations({kSetMode}, on_attribute<Attribute::kMode>);
  handle_file_operations({kSetOwner}, on_attribute<Attribute::kOwner>);
  handle_file_operations({kSetTimes}, on_attribute<Attribute::kTimes>);
  handle_file_operations({kSetExtended}, on_attribute<Attribute::kExtended>);
  handle_file_operations({kSetInodeFlags}, on_attribute<Attribute::kInodeFlags>);
  // Until the job has been resumed, its paths and its files' numbers are all real.
  if (process::thread_table[process::kMainThread].alias == 0) return;
  handle_file_operations({kLookUp}, on_lookup);
  handle_file_operations({kStatusOfName}, on_job_status);
  if (has_aliases()) handle_file_operations({kStatusOfOpen}, on_job_status);
}

}  // namespace nv::resume

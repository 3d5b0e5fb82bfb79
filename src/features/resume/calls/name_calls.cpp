// The calls that take paths.
#include <fcntl.h>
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
  note_own_opening(FileNumbers::of(status));
  mark.is_exclusive = is_exclusive(flags);
  const os::Text path = os::path_of(descriptor);
  if (creation.serial != 0) note_created(path, status, creation.serial, mark.is_exclusive);
  // A file that is opened for both stays an input until it is written.
  if ((flags & (O_WRONLY | O_TRUNC)) == 0 && is_named(path, status)) note_input(path, status);
}

long open_existing(Call& call, Next next, const PathArgument& path, long flags) {
  struct stat status {};
  const os::Text name = path.writable_file(status);
  if (name.empty()) return next(call);
  await_first_commit();
  const Subject subject = Subject::at(name, status, is_exclusive(flags));
  if ((flags & O_TRUNC) == 0) {
    before_opening(subject);
    return next(call);
  }
  FileChange change(subject);
  change.reshape({0, static_cast<size_t>(status.st_size)}, 0);
  const long result = next(call);
  change.finish();
  return result;
}

long on_job_open(Call& call, Next next) {
  const bool is_at = call.number == SYS_openat;
  const PathArgument path(call, is_at ? 1 : 0, is_at);
  const long flags = call.number == SYS_creat ? O_WRONLY | O_CREAT | O_TRUNC : call[is_at ? 2 : 1];
  if ((flags & (O_PATH | O_DIRECTORY)) != 0) return next(call);
  const os::Text new_name =
      (flags & O_CREAT) != 0 ? path.new_name((flags & (O_EXCL | O_NOFOLLOW)) == 0) : os::Text();
  Logged creation;
  long result = 0;
  if (!new_name.empty()) {
    await_first_commit();
    creation = before_creating_file(new_name, is_exclusive(flags));
    result = creation.finish(next(call));
  } else if ((flags & (O_WRONLY | O_TRUNC)) != 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL)) {
    result = open_existing(call, next, path, flags);
  } else {
    result = next(call);
  }
  if (result >= 0) note_opened(static_cast<int>(result), flags, creation);
  return result;
}

long on_truncate(Call& call, Next next) {
  const PathArgument path(call, 0, false);
  struct stat status {};
  const os::Text name = path.writable_file(status);
  if (name.empty() || call[1] < 0) return next(call);
  await_first_commit();
  FileChange change(Subject::at(name, status, false));
  change.reshape({static_cast<size_t>(call[1]), static_cast<size_t>(status.st_size)}, call[1]);
  const long result = next(call);
  change.finish();
  return result;
}

long create(Call& call, Next next, const PathArgument& path) {
  const os::Text name = path.new_name(false);
  if (name.empty()) return next(call);
  await_first_commit();
  const Logged logged = before_creating(name);
  return logged.finish(next(call));
}

template <size_t kIndex, bool kIsAt>
long on_create(Call& call, Next next) {
  const PathArgument path(call, kIndex, kIsAt);
  return create(call, next, path);
}

template <bool kIsAt>
long on_link(Call& call, Next next) {
  const PathArgument from(call, kIsAt ? 1 : 0, kIsAt);
  return on_create < kIsAt ? 3 : 1, kIsAt > (call, next);
}

template <bool kIsAt>
long on_remove(Call& call, Next next) {
  const PathArgument path(call, kIsAt ? 1 : 0, kIsAt);
  struct stat status {};
  const os::Text name = path.examine(status, false) == 0 ? path.changeable_name() : os::Text();
  if (name.empty()) return next(call);
  await_first_commit();
  const Logged logged = before_removing(name);
  return logged.finish(next(call));
}

template <bool kIsAt>
long on_rename(Call& call, Next next) {
  // Nothing would tell whether an exchange had been made. Many file systems give this answer too.
  if (call.number == SYS_renameat2 && (call[4] & ~RENAME_NOREPLACE) != 0) return -EINVAL;
  const PathArgument from(call, kIsAt ? 1 : 0, kIsAt);
  const PathArgument to(call, kIsAt ? 3 : 1, kIsAt);
  struct stat status {};
  const os::Text old_name = from.examine(status, false) == 0 ? from.changeable_name() : os::Text();
  const os::Text new_name = to.changeable_name();
  if (old_name.empty() || new_name.empty()) return next(call);
  await_first_commit();
  const Logged logged = before_renaming(old_name, new_name);
  return logged.finish(next(call));
}

// Binding a local socket creates a file.
long on_bind(Call& call, Next next) {
  sockaddr_un address{};
  if (process::nv_copy(&address, at(call[1]), std::min<size_t>(call[2], sizeof address - 1)) &&
      address.sun_family == AF_UNIX && address.sun_path[0] != '\0') {
    Call naming = process::make_call(SYS_mknod, &address.sun_path[0]);
    return create(call, next, PathArgument(naming, 0, false));
  }
  return next(call);
}

template <bool kIsAt>
long on_lookup(Call& call, Next next) {
  const PathArgument path(call, kIsAt ? 1 : 0, kIsAt);
  return next(call);
}

long on_job_status(Call& call, Next next) {
  const long result = call.number == SYS_fstat                              ? next(call)
                      : call.number == SYS_stat || call.number == SYS_lstat ? on_lookup<false>(call, next)
                                                                            : on_lookup<true>(call, next);
  if (result == 0) show_ids_in_result(call);
  return result;
}

}  // namespace

void watch_name_calls() {
  using process::interpose;
  interpose({SYS_open, SYS_openat, SYS_creat}, on_job_open);
  interpose({SYS_truncate}, on_truncate);
  interpose({SYS_mkdir, SYS_mknod}, on_create<0, false>);
  interpose({SYS_mkdirat, SYS_mknodat}, on_create<1, true>);
  interpose({SYS_symlink}, on_create<1, false>);
  interpose({SYS_symlinkat}, on_create<2, true>);
  interpose({SYS_link}, on_link<false>);
  interpose({SYS_linkat}, on_link<true>);
  interpose({SYS_unlink, SYS_rmdir}, on_remove<false>);
  interpose({SYS_unlinkat}, on_remove<true>);
  interpose({SYS_rename}, on_rename<false>);
  interpose({SYS_renameat, SYS_renameat2}, on_rename<true>);
  interpose({SYS_bind}, on_bind);
  if (process::thread_table[process::kMainThread].alias == 0) return;
  interpose({SYS_access, SYS_chdir, SYS_readlink, SYS_statfs, SYS_getxattr, SYS_lgetxattr, SYS_listxattr,
             SYS_llistxattr},
            on_lookup<false>);
  interpose({SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx}, on_job_status);
  if (has_aliases()) interpose({SYS_fstat}, on_job_status);
  interpose({SYS_faccessat, SYS_faccessat2, SYS_readlinkat}, on_lookup<true>);
}

}  // namespace nv::resume

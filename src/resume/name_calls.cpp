// The calls that take paths.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <climits>
#include <cstdio>

#include "process/user_memory.h"
#include "resume/calls.h"
#include "resume/changes.h"
#include "resume/committer.h"
#include "resume/inputs.h"
#include "resume/marks.h"
#include "resume/paths.h"

namespace nv::resume {
namespace {

constexpr long kChangeModeAt2 = 452;

// A path of a call. One that the program has kept from an earlier run is replaced while this exists.
class PathArgument {
 public:
  // With `is_at`, the argument before it is a directory.
  PathArgument(Call& call, size_t index, bool is_at)
      : directory_(is_at ? call.integer(index - 1) : AT_FDCWD) {
    char text[PATH_MAX];
    if (process::read_user_string(text, sizeof text, call[index]) < 0) return;
    path_.add(&text[0]);
    if (follow_move(path_) || translate_ids_in(path_)) call[index] = os::to_word(path_.c_str());
  }
  PathArgument(const PathArgument&) = delete;
  PathArgument& operator=(const PathArgument&) = delete;

  long examine(struct stat& status, bool follows) const {
    return os::sys(SYS_newfstatat, directory_, path_.c_str(), &status, follows ? 0 : AT_SYMLINK_NOFOLLOW);
  }
  // Empty unless it lies in a real directory, in which the program may change names.
  os::Text changeable_name() const {
    const os::Text name = resolved(directory_, path_, false);
    return !name.empty() && !is_synthetic(name.view()) && is_writable(parent_of(name.view())) ? name
                                                                                              : os::Text();
  }

  // Returns whether the call may create the file.
  bool prepare_to_create() const {
    struct stat status {};
    const os::Text name = examine(status, false) == -ENOENT ? changeable_name() : os::Text();
    if (!name.empty()) await_first_commit(), before_creating(name);
    return !name.empty();
  }
  void prepare_to_write(ByteRange range) const {
    struct stat status {};
    if (examine(status, true) != 0 || !S_ISREG(status.st_mode)) return;
    const os::Text name = resolved(directory_, path_, true);
    if (!is_synthetic(name.view()) && is_writable(name))
      await_first_commit(), before_writing(name, status, range);
  }

 private:
  static bool is_writable(const os::Text& path) { return os::sys(SYS_access, path.c_str(), W_OK) == 0; }

  int directory_;
  os::Text path_;
};

void note_opened(int descriptor, bool writes, bool is_created) {
  mark_of(descriptor) = {};
  struct stat status {};
  if (os::sys(SYS_fstat, descriptor, &status) != 0 || mark_if_given(descriptor, status)) return;
  if (S_ISFIFO(status.st_mode))
    return block(os::Text::of("the pipe ", os::path_of(descriptor), " cannot be resumed"));
  if (!S_ISREG(status.st_mode)) return;
  if (is_created && status.st_size == 0) note_created(status);
  if (const os::Text path = os::path_of(descriptor); !writes && is_named(path, status))
    note_input(path, status);
}

long on_job_open(Call& call, Next next) {
  const bool is_at = call.number == SYS_openat;
  const PathArgument path(call, is_at ? 1 : 0, is_at);
  const long flags = call.number == SYS_creat ? O_WRONLY | O_CREAT | O_TRUNC : call[is_at ? 2 : 1];
  if ((flags & (O_PATH | O_DIRECTORY)) != 0) return next(call);
  // A file that is opened for both stays an input until it is written.
  const bool writes = (flags & (O_WRONLY | O_TRUNC)) != 0;
  const bool is_created = (flags & O_CREAT) != 0 && path.prepare_to_create();
  if (writes && !is_created && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL))
    path.prepare_to_write({0, (flags & O_TRUNC) != 0 ? SIZE_MAX : 0});
  const long result = next(call);
  if (result >= 0) note_opened(static_cast<int>(result), writes, is_created);
  return result;
}

long on_truncate(Call& call, Next next) {
  const PathArgument path(call, 0, false);
  path.prepare_to_write({static_cast<size_t>(call[1]), SIZE_MAX});
  return next(call);
}

template <size_t kIndex, bool kIsAt>
long on_create(Call& call, Next next) {
  const PathArgument path(call, kIndex, kIsAt);
  path.prepare_to_create();
  return next(call);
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
  if (const os::Text name = path.examine(status, false) == 0 ? path.changeable_name() : os::Text();
      !name.empty())
    await_first_commit(), before_removing(name);
  return next(call);
}

template <bool kIsAt>
long on_rename(Call& call, Next next) {
  // Nothing would tell whether an exchange had been made. Many file systems give this answer too.
  if (call.number == SYS_renameat2 && (call[4] & RENAME_EXCHANGE) != 0) return -EINVAL;
  const PathArgument from(call, kIsAt ? 1 : 0, kIsAt);
  const PathArgument to(call, kIsAt ? 3 : 1, kIsAt);
  struct stat status {};
  const os::Text old_name = from.examine(status, false) == 0 ? from.changeable_name() : os::Text();
  const os::Text new_name = to.changeable_name();
  if (!old_name.empty() && !new_name.empty()) await_first_commit(), before_renaming(old_name, new_name);
  return next(call);
}

// Binding a local socket creates a file.
long on_bind(Call& call, Next next) {
  sockaddr_un address{};
  if (process::nv_copy(&address, at(call[1]), std::min<size_t>(call[2], sizeof address - 1)) &&
      address.sun_family == AF_UNIX && address.sun_path[0] != '\0') {
    Call naming = process::make_call(SYS_mknod, &address.sun_path[0]);
    PathArgument(naming, 0, false).prepare_to_create();
  }
  return next(call);
}

template <bool kIsAt>
long on_lookup(Call& call, Next next) {
  const PathArgument path(call, kIsAt ? 1 : 0, kIsAt);
  return next(call);
}

}  // namespace

void watch_name_calls() {
  using process::interpose;
  interpose({SYS_open, SYS_openat, SYS_creat}, on_job_open);
  // Callers fall back on openat.
  interpose({SYS_openat2}, [](Call&, Next) -> long { return -ENOSYS; });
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
  interpose({SYS_stat, SYS_lstat, SYS_access, SYS_chdir, SYS_readlink, SYS_chmod, SYS_chown, SYS_lchown,
             SYS_utime, SYS_utimes, SYS_statfs, SYS_getxattr, SYS_lgetxattr, SYS_setxattr, SYS_listxattr},
            on_lookup<false>);
  interpose({SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_fchmodat,
             kChangeModeAt2, SYS_fchownat, SYS_utimensat},
            on_lookup<true>);
}

}  // namespace nv::resume

#include "features/resume/undo/changes.h"

#include <linux/fs.h>

#include "features/resume/identity/inputs.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/changed_files.h"
#include "features/resume/undo/stash.h"
#include "features/resume/undo/syncing.h"

namespace nv::resume {
namespace {

template <class Log>
Logged logged(std::initializer_list<const os::Text*> changed_names, Log log) {
  Recording recording;
  const size_t begin = recording.end();
  log(recording);
  for (const os::Text* path : changed_names) recording.unsettle(portable(path->view()).view());
  return {recording.end() != begin ? job.epoch : 0, {begin, recording.end()}};
}

void log_extended(const os::Text& path, const char* name, Recording& recording) {
  const size_t name_size = std::strlen(name) + 1;
  const os::ScopedArray<char> data(name_size + XATTR_SIZE_MAX);
  std::memcpy(data.begin(), name, name_size);
  const long size = os::sys(SYS_lgetxattr, path.c_str(), name, &data[name_size], XATTR_SIZE_MAX);
  if (size == -EACCES) return log_unseen(recording, path, "its attributes cannot be read", size);
  recording.log({Undo::kExtendedName,
                 portable(path.view()).view(),
                 size >= 0 ? 1U : 0U,
                 {data.begin(), name_size + std::max(size, 0L)}});
}

void log_inode_flags(const os::Text& path, Recording& recording) {
  unsigned flags = 0;
  long result = 0;
  aside(Copies::kDropped,
        [&] { result = Opened(path, O_RDONLY | O_NONBLOCK).call(SYS_ioctl, FS_IOC_GETFLAGS, &flags); });
  if (result == 0) recording.log({Undo::kInodeFlags, portable(path.view()).view(), flags});
}

void log_owner(std::string_view name, const struct stat& status, Recording& recording) {
  recording.log({Undo::kOwner, name, uint64_t{status.st_uid} << 32 | status.st_gid});
}

void stash(const os::Text& path, const struct stat& status, Recording& recording) {
  if (is_new_file(status) && status.st_nlink == 1)
    return void(recording.log({Undo::kRemovedNew, portable(path.view()).view()}));
  end_history(status);
  const uint64_t number = ++job.serials;
  long result = 0;
  aside(Copies::kKept, [&] { result = Stash{job.epoch, number}.keep(path, status); });
  if (result == -EACCES) return log_unseen(recording, path, "no copy of it could be kept", result);
  if (result != 0)
    os::fatal("cannot keep a copy of ", path, " in ", settings->store, ": ", os::Errno{result});
  recording.log({Undo::kRemoved, portable(path.view()).view(), number});
}

// What is made again in a rollback gets its attributes from the records before its own.
void log_removal(const os::Text& path, Recording& recording) {
  struct stat status {};
  if (os::sys(SYS_lstat, path.c_str(), &status) != 0) return;
  if (S_ISREG(status.st_mode)) {
    disown_input(path);
    // It may have been changed, and lives on under names that may be inputs.
    if (status.st_nlink > 1) job.has_aliased_paths = true;
    return stash(path, status, recording);
  }
  const os::Text name = portable(path.view());
  log_owner(name.view(), status, recording);
  for_each_extended(path, [&](const char* each) { log_extended(path, each, recording); });
  if (const os::Text target = os::read_link(path); !target.empty()) {
    recording.log({Undo::kRemovedLink, name.view(), 0, target.view()});
  } else {
    recording.log({Undo::kRemovedNode, name.view(), status.st_mode, bytes_of(status.st_rdev)});
  }
}

}  // namespace

long Logged::finish(long result) const {
  if (os::failed(result) && epoch == job.epoch)
    Recording().note({Undo::kCancelled, {}, offsets.begin, {}, {}, offsets.end});
  return result;
}

Logged before_creating(const os::Text& path) {
  note_made(path);
  return logged({&path}, [&](Recording& recording) {
    recording.log({Undo::kCreated, portable(path.view()).view()});
  });
}

Logged before_creating_file(const os::Text& path, bool is_exclusive) {
  note_made(path);
  uint64_t serial = 0;
  Logged records = logged({&path}, [&](Recording& recording) {
    serial = ++job.serials;
    recording.renew_lease();
    recording.log({Undo::kCreatedFile, portable(path.view()).view(), 0, {}, {}, serial, is_exclusive});
  });
  records.serial = serial;
  return records;
}

Logged before_removing(const os::Text& path) {
  claim_bytes_in(path);
  return logged({&path}, [&](Recording& recording) { log_removal(path, recording); });
}

Logged before_renaming(const os::Text& from, const os::Text& to) {
  const struct stat source = os::link_status_at(from.c_str());
  // Renaming a file to another of its names does nothing.
  if (struct stat target{}; os::sys(SYS_lstat, to.c_str(), &target) == 0 && target.st_ino == source.st_ino)
    return {};
  claim_bytes_in(from);
  claim_bytes_in(to);
  note_renamed(from, to);
  if (!S_ISREG(source.st_mode)) job.has_aliased_paths = true;
  // The names in it that are not durable yet would no longer be known by their paths.
  if (S_ISDIR(source.st_mode)) sync_now(from, SYS_syncfs);
  return logged({&from, &to}, [&](Recording& recording) {
    log_removal(to, recording);
    recording.log({Undo::kRenamed, portable(to.view()).view(), source.st_ino, portable(from.view()).view()});
  });
}

Logged before_changing(const os::Text& path, Attribute attribute, const char* name) {
  struct stat status {};
  // A terminal's are not the job's to keep.
  if (os::sys(SYS_lstat, path.c_str(), &status) != 0 || S_ISCHR(status.st_mode)) return {};
  if (attribute == Attribute::kTimes && S_ISREG(status.st_mode)) disown_input(path);
  const os::Text kept = portable(path.view());
  return logged({}, [&](Recording& recording) {
    if (is_new_file(status) && attribute != Attribute::kInodeFlags) return;
    // A change of owner or of an access list changes the mode too.
    if (attribute != Attribute::kTimes && !S_ISLNK(status.st_mode))
      recording.log({Undo::kMode, kept.view(), status.st_mode & ALLPERMS});
    if (attribute == Attribute::kOwner) log_owner(kept.view(), status, recording);
    if (attribute == Attribute::kExtended) log_extended(path, name, recording);
    if (attribute == Attribute::kInodeFlags) log_inode_flags(path, recording);
    if (attribute == Attribute::kTimes) {
      recording.log({Undo::kTimes,
                     kept.view(),
                     static_cast<uint64_t>(os::to_duration(status.st_atim).count()),
                     {},
                     os::to_duration(status.st_mtim)});
    }
  });
}

void before_spawning() {
  Recording recording;
  if (!job.has_spawned) recording.log({Undo::kSpawned});
  job.has_spawned = true;
}

}  // namespace nv::resume

#include "features/resume/undo/undo_log.h"

#include "features/resume/job.h"
#include "features/resume/kept/kept_record.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/stash.h"
#include "features/resume/undo/syncing.h"
#include "os/files/file.h"
#include "os/files/paths.h"

namespace nv::resume {
namespace {

struct UndoMirror {
  std::atomic<bool> is_on{false};
  std::atomic<bool> has_warned{false};
};
NV_SHARED_STATE(UndoMirror, undo_mirror, /*fork=*/os::kKept, /*resume=*/os::kKept);

os::Text unfinished_in(const os::Text& side) { return undo_directory(side).add(".partial"); }

bool is_present(const os::Text& path) { return os::sys(SYS_access, path.c_str(), F_OK) == 0; }

// Returns 0 or an error.
template <class Visit>
long for_each_name_in(const os::Text& directory, Visit visit) {
  const Opened file(directory, O_RDONLY | O_DIRECTORY);
  return os::for_each_entry(file, [&](const char* name) {
    if (name[0] != '.') visit(name);
  });
}

long copy_entry(const os::Text& from, const os::Text& to) {
  const os::Text target = os::read_link(from);
  return target.empty() ? copy_file(from, to) : os::sys(SYS_symlink, target.c_str(), to.c_str());
}

long copy_undo_directory(const os::Text& from_side, const os::Text& to_side) {
  const os::Text from = undo_directory(from_side);
  const os::Text partial = unfinished_in(to_side);
  remove_flat(partial);
  long result = os::sys(SYS_mkdir, partial.c_str(), 0700);
  const long listed = for_each_name_in(from, [&](const char* name) {
    if (result == 0) result = copy_entry(os::Text::of(from, "/", name), os::Text::of(partial, "/", name));
  });
  if (result == 0) result = listed;
  if (result == 0) result = sync_path(partial, SYS_fsync);
  if (result == 0) result = os::sys(SYS_rename, partial.c_str(), undo_directory(to_side).c_str());
  return result != 0 ? result : sync_path(to_side, SYS_fsync);
}

}  // namespace

os::Text undo_directory(const os::Text& side) { return os::Text::of(side, "/undo"); }

ino_t undo_directory_inode() { return os::status_at(undo_directory(settings->store).c_str()).st_ino; }

long sync_undo_directory() {
  long result = 0;
  aside(Copies::kDropped, [&] {
    result = Opened(undo_directory(settings->store), O_RDONLY).call(SYS_fsync);
    if (result == 0) result = Opened(settings->store, O_RDONLY).call(SYS_fsync);
  });
  return result;
}

void remove_flat(const os::Text& directory) {
  for_each_name_in(
      directory, [&](const char* name) { os::sys(SYS_unlink, os::Text::of(directory, "/", name).c_str()); });
  os::sys(SYS_rmdir, directory.c_str());
}

void discard_epochs(ByteRange epochs) {
  for_each_name_in(undo_directory(settings->store), [&](const char* name) {
    const Stash stash = Stash::named(name);
    const std::string_view text = name;
    const bool is_map = text.ends_with(kMapEnding);
    if (text.find('.') == std::string_view::npos || !epochs.contains(stash.epoch) ||
        (is_map && stash.epoch == epochs.begin))
      return;
    if (stash.number != 0) return stash.discard();
    os::sys(SYS_unlink, undo_directory(settings->store).add("/", name).c_str());
    if (has_mirror()) os::sys(SYS_unlink, undo_directory(settings->replica).add("/", name).c_str());
  });
}

void remove_undo_directories() {
  drop_mirror();
  discard_epochs({0, SIZE_MAX});
  remove_flat(undo_directory(settings->store));
  remove_flat(unfinished_in(settings->store));
}

void recover_undo_directory() {
  if (undo_directory_inode() != 0) return;
  if (settings->replica.empty() || !is_present(undo_directory(settings->replica)))
    refuse("it has lost ", undo_directory(settings->store), ", which takes its files back to the commit");
  if (const long result = copy_undo_directory(settings->replica, settings->store); result != 0)
    refuse("it cannot copy ", undo_directory(settings->replica), ": ", os::Errno{result});
}

bool has_mirror() { return undo_mirror.is_on; }

bool start_mirror() {
  undo_mirror.is_on = !settings->replica.empty();
  if (!undo_mirror.is_on || is_present(undo_directory(settings->replica))) return undo_mirror.is_on;
  long result = 0;
  aside(Copies::kDropped, [&] { result = copy_undo_directory(settings->store, settings->replica); });
  check_mirror(result);
  return undo_mirror.is_on;
}

void drop_mirror() {
  undo_mirror.is_on = false;
  if (settings->replica.empty()) return;
  const os::Text partial = unfinished_in(settings->replica);
  remove_flat(partial);
  if (os::sys(SYS_rename, undo_directory(settings->replica).c_str(), partial.c_str()) != 0) return;
  sync_path(settings->replica, SYS_fsync);
  remove_flat(partial);
}

void check_mirror(long result) {
  if (!os::failed(result) || !undo_mirror.is_on.exchange(false)) return;
  drop_mirror();
  if (!job.is_over && !undo_mirror.has_warned.exchange(true)) {
    os::warn("cannot write to ", undo_directory(settings->replica), ": ", os::Errno{result},
             "; until that passes, the job cannot be resumed from its replica alone");
  }
}

}  // namespace nv::resume

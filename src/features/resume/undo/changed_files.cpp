#include "features/resume/undo/changed_files.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"

namespace nv::resume {
namespace {

constexpr size_t kBlockSize = 64 * kKiB;
constexpr size_t kMostChangedFiles = 1024;

struct KeptBlock {
  uint64_t serial;
  size_t offset;
};

// The first two tables are caches. What falls out of them is logged again, and taken back in the opposite
// order.
struct ChangedFiles {
  std::array<ChangedFile, kMostChangedFiles> files{};
  std::array<KeptBlock, 16384> kept_blocks{};
  // For each place in `files`, the last epoch that made one of its files shorter.
  std::array<uint64_t, kMostChangedFiles> shrunk_in{};
  // And the last in which one's runs were not sealed. Looking at all the files would bring their pages in.
  std::array<uint64_t, kMostChangedFiles> unsealed_in{};

  // In the next run they may have other numbers.
  void forget_files() {
    for (ChangedFile& file : files) {
      if (file.epoch != 0) file = {};
    }
  }
};
NV_SHARED_STATE(ChangedFiles, epoch_changes, /*fork=*/os::kKept, /*resume=*/&ChangedFiles::forget_files);

size_t index_of(Inode inode) { return (inode.number + inode.device * 31) % epoch_changes.files.size(); }

ChangedFile& place_of(Inode inode) { return epoch_changes.files[index_of(inode)]; }

// A power failure may bring back bytes that the job has cut off, and that no run explains.
bool may_regrow(const ChangedFile& file) {
  const uint64_t epoch = epoch_changes.shrunk_in[index_of(file.inode)];
  return epoch != 0 && epoch >= job.durable_epoch;
}

void seal(ChangedFile& file, const Recording& recording) {
  recording.note({Undo::kRecorded, {}, 0, {}, {}, file.serial});
  file.is_unrecorded = false;
}

ChangedFile& enter_changed(const struct stat& status, uint64_t serial, bool is_exclusive) {
  ChangedFile& file = place_of(Inode::of(status)) = {};
  file.inode = Inode::of(status);
  file.epoch = job.epoch;
  file.serial = serial;
  file.kept_size = file.run.file_size = status.st_size;
  file.is_exclusive = is_exclusive;
  if (is_exclusive) unseal(file);
  file.changed_at = os::now();
  file.is_durable = file.is_logged = true;
  file.run_offset = kNowhere;
  return file;
}

void note_first_record(const ChangedFile& file, const os::Text& name, const struct stat& status,
                       const Sample& last_write, const Recording& recording) {
  recording.note({Undo::kContents, name.view(), file.kept_size, bytes_of(last_write),
                  os::to_duration(status.st_mtim), file.serial, file.is_exclusive});
}

// A file without a name may be the very file that was kept when its name went.
ChangedFile* begin_history(const Subject& subject, Recording& recording) {
  struct stat status {};
  if (examine(subject, status) != 0) return nullptr;
  ChangedFile& file = enter_changed(status, ++job.serials, subject.is_exclusive);
  const os::Text path = path_of(subject);
  const bool has_name = is_named(path, status);
  if (!has_name && status.st_nlink != 0) file.stash = Stash::find(status);
  file.is_logged = has_name || file.stash.number != 0;
  file.is_durable = false;
  if (has_name)
    note_first_record(file, portable(path.view()), status, last_write_to(path, status), recording);
  if (file.stash.number != 0) note_first_record(file, file.stash.name(), status, {}, recording);
  if (file.is_logged && may_regrow(file)) recording.note({Undo::kUnrecorded, {}, 0, {}, {}, file.serial});
  return &file;
}

KeptBlock& entry_for(const ChangedFile& file, size_t offset) {
  return epoch_changes
      .kept_blocks[(offset / kBlockSize + file.serial * 1021) % epoch_changes.kept_blocks.size()];
}

bool is_kept(const ChangedFile& file, size_t offset) {
  return entry_for(file, offset).serial == file.serial && entry_for(file, offset).offset == offset;
}

// Logs the block at the offset, or all of a hole that starts there. Returns how many bytes, or an error.
long log_block(const ChangedFile& file, const Opened& source, ByteRange rest, const os::Array<char>& buffer,
               Recording& recording) {
  const long data = source.call(SYS_lseek, rest.begin, SEEK_DATA);
  const size_t hole_end =
      std::min(data == -ENXIO ? rest.end : align_down(std::max(data, 0L), kBlockSize), rest.end);
  if (hole_end > rest.begin) {
    recording.log({Undo::kHole, {}, rest.begin, bytes_of(hole_end), {}, file.serial});
    return static_cast<long>(hole_end - rest.begin);
  }
  const long count = source.call(SYS_pread64, buffer.begin(), std::min(kBlockSize, rest.size()), rest.begin);
  if (os::failed(count)) return count;
  recording.log(
      {Undo::kBytes, {}, rest.begin, {buffer.begin(), static_cast<size_t>(count)}, {}, file.serial});
  return kBlockSize;
}

}  // namespace

long examine(const Subject& subject, struct stat& status) {
  return subject.path != nullptr ? os::sys(SYS_stat, subject.path->c_str(), &status)
                                 : os::sys(SYS_fstat, subject.descriptor, &status);
}

os::Text path_of(const Subject& subject) {
  return subject.path != nullptr ? *subject.path : os::path_of(subject.descriptor);
}

ChangedFile* find_changed(Inode inode) {
  ChangedFile& file = place_of(inode);
  return file.inode == inode && file.epoch == job.epoch ? &file : nullptr;
}

ChangedFile* history_of(const Subject& subject, Recording& recording) {
  ChangedFile* file = find_changed(subject.inode);
  if (file == nullptr) file = begin_history(subject, recording);
  if (file == nullptr || !file->is_logged) return nullptr;
  if (!std::exchange(file->is_durable, true)) recording.want_sync();
  if (struct stat status{};
      file->claimed == nullptr && file->stash.number == 0 && examine(subject, status) == 0)
    file->claimed = claim_output(path_of(subject), status, file->is_exclusive);
  recording.renew_lease();
  return file;
}

void log_blocks(ChangedFile& file, const Subject& subject, ByteRange range, Recording& recording) {
  if (!range.overlaps({0, file.kept_size})) return;
  range = {align_down(range.begin, kBlockSize), align_up(std::min(range.end, file.kept_size), kBlockSize)};
  while (!range.empty() && is_kept(file, range.begin)) range.begin += kBlockSize;
  range.end = std::min(range.end, file.kept_size);
  if (range.empty()) return;
  long count = kBlockSize;
  aside(Copies::kKept, [&] {
    const os::Text path =
        subject.path != nullptr ? *subject.path : os::Text::of("/proc/thread-self/fd/", subject.descriptor);
    const Opened source(open_own_file(path, O_RDONLY));
    const os::ScopedArray<char> buffer(kBlockSize);
    for (; !range.empty(); range.begin += std::exchange(count, kBlockSize)) {
      if (is_kept(file, range.begin)) continue;
      entry_for(file, range.begin) = {file.serial, range.begin};
      count = log_block(file, source, range, buffer, recording);
      if (os::failed(count)) return;
    }
  });
  if (os::failed(count)) log_unseen(recording, path_of(subject), "its old contents cannot be read", count);
}

void unseal(ChangedFile& file) {
  file.is_unrecorded = true;
  epoch_changes.unsealed_in[index_of(file.inode)] = job.epoch;
}

void note_shrunk(const ChangedFile& file) { epoch_changes.shrunk_in[index_of(file.inode)] = job.epoch; }

void note_created(const os::Text& path, const struct stat& status, uint64_t serial, bool is_exclusive) {
  const Recording recording;
  ChangedFile& file = enter_changed(status, serial, is_exclusive);
  file.is_new = true;
  file.claimed = claim_output(path, status, is_exclusive);
  if (file.claimed != nullptr) file.claimed->is_blank = is_exclusive;
  file.kept_size = file.run.file_size = 0;
}

bool is_new_file(const struct stat& status) {
  const ChangedFile* file = find_changed(Inode::of(status));
  return file != nullptr && file->is_new;
}

void end_history(const struct stat& status) {
  if (ChangedFile* file = find_changed(Inode::of(status))) *file = {};
}

void cover_output(const os::Text& path, const struct stat& status, bool is_exclusive, bool is_at_rest) {
  Recording recording;
  if (find_changed(Inode::of(status)) != nullptr) return;
  ChangedFile* file = begin_history(Subject::at(path, status, is_exclusive), recording);
  if (file == nullptr || !is_exclusive) return;
  file->is_durable = !is_at_rest;
  if (is_at_rest && !may_regrow(*file)) seal(*file, recording);
}

void seal_resting_files() {
  const Duration now = os::now();
  const auto is_due = [&](const uint64_t& epoch) {
    const ChangedFile& file = epoch_changes.files[&epoch - epoch_changes.unsealed_in.data()];
    return epoch == job.epoch && file.epoch == epoch && file.is_unrecorded && file.is_logged &&
           now - file.changed_at >= kRestingTime && !may_regrow(file);
  };
  // A run is amended in place, so a seal that got to the disk first would vouch for an older version.
  if (Recording recording;
      std::ranges::none_of(epoch_changes.unsealed_in, is_due) || !recording.want_sync_if_affordable())
    return;
  Recording recording;
  recording.want_optional_sync();
  for (const uint64_t& epoch : epoch_changes.unsealed_in) {
    if (is_due(epoch)) seal(epoch_changes.files[&epoch - epoch_changes.unsealed_in.data()], recording);
  }
}

}  // namespace nv::resume

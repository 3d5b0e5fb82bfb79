#include "features/resume/undo/writes.h"

#include "features/resume/calls/file_ids.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/undo/aside.h"

namespace nv::resume {
namespace {

constexpr size_t kBlockSize = 64 * kKiB;
constexpr size_t kNowhere = SIZE_MAX;

// Both tables are caches. What falls out of them is logged again, and taken back in the opposite order.
struct ChangedFile {
  dev_t device;
  ino_t inode;
  uint64_t epoch;
  uint64_t serial;
  size_t kept_size;  // The bytes before this were there when the history began.
  bool is_new;
  bool is_exclusive;
  bool is_unrecorded;
  bool is_durable;  // Its first record is.
  bool is_logged;   // Otherwise it has no name, and is saved with the memory.
  Stash stash;
  Output* claimed;
  Run run;
  uint64_t run_number;
  size_t run_offset;
  bool is_run_behind;  // Its record still has the last append as pending.
  Duration changed_at;

  // Null once its name leads to another file.
  Output* output() const { return claimed != nullptr && claimed->inode == inode ? claimed : nullptr; }
};

struct KeptBlock {
  uint64_t serial;
  size_t offset;
};

constinit std::array<ChangedFile, 1024> changed_files{};
constinit std::array<KeptBlock, 16384> kept_blocks{};
// Appends to a file take turns, so that each knows where it has gone.
constinit std::array<os::Lock, 64> append_turns{};

NV_PER_THREAD FileChange* change_under_way = nullptr;

// For each place in `changed_files`, the last epoch that made one of its files shorter.
constinit std::array<uint64_t, changed_files.size()> shrunk_in{};
// And the last in which one's runs were not sealed. Looking at all the files would bring their pages in.
constinit std::array<uint64_t, changed_files.size()> unsealed_in{};

size_t index_of(dev_t device, ino_t inode) { return (inode + device * 31) % changed_files.size(); }

ChangedFile& place_of(dev_t device, ino_t inode) { return changed_files[index_of(device, inode)]; }

// A power failure may bring back bytes that the job has cut off, and that no run explains.
bool may_regrow(const ChangedFile& file) {
  const uint64_t epoch = shrunk_in[index_of(file.device, file.inode)];
  return epoch != 0 && epoch >= job.durable_epoch;
}

void unseal(ChangedFile& file) {
  file.is_unrecorded = true;
  unsealed_in[index_of(file.device, file.inode)] = job.epoch;
}

void seal(ChangedFile& file, const Recording& recording) {
  recording.note({Undo::kRecorded, {}, 0, {}, {}, file.serial});
  file.is_unrecorded = false;
}

ChangedFile* find_changed(dev_t device, ino_t inode) {
  ChangedFile& file = place_of(device, inode);
  return file.device == device && file.inode == inode && file.epoch == job.epoch ? &file : nullptr;
}

ChangedFile& enter_changed(const struct stat& status, uint64_t serial, bool is_exclusive) {
  ChangedFile& file = place_of(status.st_dev, status.st_ino) = {};
  file.device = status.st_dev;
  file.inode = status.st_ino;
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

long examine(const Subject& subject, struct stat& status) {
  return subject.path != nullptr ? os::sys(SYS_stat, subject.path->c_str(), &status)
                                 : os::sys(SYS_fstat, subject.descriptor, &status);
}

os::Text path_of(const Subject& subject) {
  return subject.path != nullptr ? *subject.path : os::path_of(subject.descriptor);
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

// Null if nothing need be recorded.
ChangedFile* history_of(const Subject& subject, Recording& recording) {
  ChangedFile* file = find_changed(subject.device, subject.inode);
  if (file == nullptr) file = begin_history(subject, recording);
  if (file == nullptr || !file->is_logged) return nullptr;
  if (!std::exchange(file->is_durable, true)) recording.want_sync();
  if (struct stat status{};
      file->claimed == nullptr && file->stash.number == 0 && examine(subject, status) == 0)
    file->claimed = claim_output(path_of(subject), status, file->is_exclusive);
  recording.renew_lease();
  return file;
}

KeptBlock& entry_for(const ChangedFile& file, size_t offset) {
  return kept_blocks[(offset / kBlockSize + file.serial * 1021) % kept_blocks.size()];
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

void log_run(ChangedFile& file, const Recording& recording) {
  file.is_run_behind = false;
  file.run_offset = recording.amend(file.run_offset,
                                    {Undo::kRun, {}, file.run_number, bytes_of(file.run), {}, file.serial});
}

// Only the last run may have an append pending.
void begin_run(ChangedFile& file, bool is_appended, const Recording& recording) {
  if (file.is_run_behind) log_run(file, recording);
  file.run = {{}, is_appended, false, file.run.has_shrunk, {}, {}, file.run.file_size};
  ++file.run_number;
  file.run_offset = kNowhere;
}

void log_run_before_change(ChangedFile& file, Recording& recording) {
  file.changed_at = recording.now();
  if (Output* output = file.output()) {
    output->changed_at = file.changed_at;
    output->is_blank = false;
  }
  log_run(file, recording);
  if (file.is_unrecorded) return;
  if (!file.is_exclusive && recording.want_sync_if_affordable()) return;
  unseal(file);
  recording.want_optional_sync();
  recording.note({Undo::kUnrecorded, {}, 0, {}, {}, file.serial});
}

// An exclusive file has one run, which spans all that was written.
void log_overwriting(ChangedFile& file, ByteRange range, size_t size, const Sample& pending,
                     Recording& recording) {
  Run& run = file.run;
  const bool touches = range.begin <= run.range.end && run.range.begin <= range.end;
  if (file.run_number == 0 || run.is_appended || (!touches && !file.is_exclusive && !range.empty()))
    begin_run(file, false, recording);
  if (!range.empty()) {
    run.range = run.range.empty()
                    ? range
                    : ByteRange{std::min(run.range.begin, range.begin), std::max(run.range.end, range.end)};
  }
  if (run.written.range.overlaps(range)) run.written = {};
  run.pending = pending;
  run.file_size = std::max(run.file_size, size);
  if (Output* output = file.output()) {
    output->is_overwritten = true;
    if (output->last_write.range.overlaps(range)) output->last_write = {};
  }
  log_run_before_change(file, recording);
}

void log_appending(ChangedFile& file, Sample bytes, size_t offset, Recording& recording) {
  // In a longer pause, another job could take its bytes out and append as many, which nothing would show.
  constexpr Duration kLongestPause = 10ms;
  const bool has_paused = recording.now() - file.changed_at > kLongestPause;
  if (file.run_number == 0 || !file.run.is_appended || has_paused) begin_run(file, true, recording);
  // One task may write a heading that all then append to.
  if (Output* output = file.output(); output != nullptr && !output->is_mapped)
    output->is_exclusive = output->is_overwritten = false;
  bytes.range = ByteRange::sized(offset, bytes.range.size());
  file.run.pending = bytes;
  log_run_before_change(file, recording);
}

void log_appended(ChangedFile& file, const Sample& bytes, Recording& recording) {
  const bool follows_others = !bytes.range.empty() && bytes.range.begin != file.run.file_size;
  // Until its own record is written, the append stays pending in the one before.
  ChangedFile before = file;
  if (follows_others && !file.run.range.empty()) begin_run(file, true, recording);
  Run& run = file.run;
  // In a burst, a rollback finds the pending append right behind the others, and the next record will have
  // it.
  const bool is_as_pending = !follows_others && !run.range.empty() &&
                             bytes.range.size() == run.pending.range.size() &&
                             bytes.range.begin == run.pending.range.begin;
  run.pending = {};
  if (!bytes.range.empty()) {
    run.written.extend(bytes);
    run.range = run.written.range;
    run.file_size = run.range.end;
    run.follows_others |= follows_others;
  }
  file.is_run_behind = is_as_pending;
  if (!is_as_pending) log_run(file, recording);
  before.run.pending = {};
  if (before.run_number != file.run_number) log_run(before, recording);
  if (follows_others) recording.want_sync_if_affordable();
}

}  // namespace

FileChange::~FileChange() { change_under_way = nullptr; }

void FileChange::begin(const Intent& intent) {
  intent_ = intent;
  change_under_way = this;
}

// The file may have other numbers in this run.
void FileChange::continue_after_pause() {
  FileChange* change = change_under_way;
  struct stat status {};
  if (change == nullptr || change->intent_.epoch == job.epoch || examine(change->subject_, status) != 0)
    return;
  change->subject_.device = status.st_dev;
  change->subject_.inode = status.st_ino;
  const Intent intent = change->intent_;
  switch (intent.kind) {
    case kAppend: return change->append(intent.bytes);
    case kWrite: return change->write(intent.range, intent.may_append, intent.bytes);
    case kReshape: return change->reshape(intent.range, intent.size);
  }
}

void FileChange::take_turn() {
  if (!turn_) turn_.emplace(append_turns[subject_.inode % append_turns.size()]);
}

void FileChange::append(const Sample& bytes) {
  take_turn();
  begin({kAppend, {}, bytes, 0, false, job.epoch});
  Recording recording;
  ChangedFile* file = history_of(subject_, recording);
  if (file == nullptr) return;
  serial_ = file->serial;
  is_append_ = true;
  log_appending(*file, bytes, file->run.file_size, recording);
}

void FileChange::write(ByteRange range, bool may_append, const Sample& bytes) {
  begin({kWrite, range, bytes, 0, may_append, job.epoch});
  Recording recording;
  ChangedFile* file = history_of(subject_, recording);
  if (file == nullptr) return;
  serial_ = file->serial;
  is_append_ = may_append && range.begin >= std::max(file->run.file_size, file->kept_size);
  if (is_append_) return log_appending(*file, bytes, range.begin, recording);
  range_ = range;
  run_before_ = file->run.range;
  log_blocks(*file, subject_, range, recording);
  const Output* output = file->output();
  extends_ = file->is_exclusive && range.begin >= file->run.file_size && !bytes.range.empty() &&
             output != nullptr && !output->is_mapped;
  // The job may have sought the end of what another has appended.
  if (struct stat status{}; file->is_exclusive && range.begin > file->run.file_size &&
                            examine(subject_, status) == 0 &&
                            std::cmp_greater(status.st_size, file->run.file_size)) {
    begin_run(*file, false, recording);
    file->run.follows_others = true;
  }
  log_overwriting(*file, range, range.end, extends_ ? bytes : Sample{}, recording);
}

void FileChange::reshape(ByteRange range, size_t size) {
  begin({kReshape, range, {}, size, false, job.epoch});
  if (has_unclaimed()) claim_bytes_in(path_of(subject_));
  Recording recording;
  ChangedFile* file = history_of(subject_, recording);
  if (file == nullptr) return;
  serial_ = file->serial;
  log_blocks(*file, subject_, range, recording);
  file->run.has_shrunk |= !range.empty() && size < file->run.file_size;
  log_overwriting(*file, range, size, {}, recording);
}

void FileChange::finish(const Sample& bytes, size_t count) {
  Recording recording;
  ChangedFile* file = find_changed(subject_.device, subject_.inode);
  if (file == nullptr || file->serial != serial_) return;
  Run& run = file->run;
  Output* output = file->output();
  const bool is_mapped = output == nullptr || output->is_mapped;
  if (output != nullptr && count != 0) {
    output->has_written = true;
    output->last_write = is_mapped ? Sample{} : bytes;
  }
  if (is_append_ && run.is_appended) return log_appended(*file, bytes, recording);
  if (run.is_appended) return;
  if (struct stat status{}; count != range_.size() && examine(subject_, status) == 0) {
    run.file_size = status.st_size;
    if (run.range.end == range_.end)
      run.range.end = std::min(range_.end, std::max(run_before_.end, range_.begin + count));
  }
  if (count != 0 && !is_mapped) run.written = bytes;
  if (run.pending.range.begin == range_.begin) run.pending = {};
  if (!extends_ || count != range_.size()) log_run(*file, recording);
}

void FileChange::finish() {
  const Recording recording;
  ChangedFile* file = find_changed(subject_.device, subject_.inode);
  struct stat status {};
  if (file == nullptr || file->serial != serial_ || examine(subject_, status) != 0) return;
  if (std::cmp_less(status.st_size, file->run.file_size))
    shrunk_in[index_of(file->device, file->inode)] = job.epoch;
  file->run.file_size = status.st_size;
  if (Output* output = file->output())
    output->is_blank = file->is_exclusive && status.st_size == 0 && !output->is_mapped;
  log_run(*file, recording);
}

void before_opening(const Subject& subject) {
  Recording recording;
  history_of(subject, recording);
}

void before_mapping(const Subject& subject) {
  if (const os::Text name = name_of_open(subject.descriptor); !name.empty()) watch_mapped_file(name);
  Recording recording;
  ChangedFile* file = history_of(subject, recording);
  if (file == nullptr) return;
  job.maps_files = true;
  if (Output* output = file->output()) output->is_mapped = true;
  log_blocks(*file, subject, {0, SIZE_MAX}, recording);
  log_overwriting(*file, {0, SIZE_MAX}, 0, {}, recording);
}

void log_shared(FileNumbers real) {
  Recording recording;
  const ChangedFile* file = find_changed(real.device, real.inode);
  recording.log({Undo::kShared, {}, shown_id(real).inode, {}, {}, file != nullptr ? file->serial : 0});
}

void note_created(const os::Text& path, const struct stat& status, uint64_t serial, bool is_exclusive) {
  const Recording recording;
  ChangedFile& file = enter_changed(status, serial, is_exclusive);
  file.is_new = true;
  file.claimed = claim_output(path, status, is_exclusive);
  if (file.claimed != nullptr) file.claimed->is_blank = is_exclusive;
  file.kept_size = file.run.file_size = 0;
}

bool is_new_file(const struct stat& status) {
  const ChangedFile* file = find_changed(status.st_dev, status.st_ino);
  return file != nullptr && file->is_new;
}

void end_history(const struct stat& status) {
  if (ChangedFile* file = find_changed(status.st_dev, status.st_ino)) *file = {};
}

void cover_output(const os::Text& path, const struct stat& status, bool is_exclusive, bool is_at_rest) {
  Recording recording;
  if (find_changed(status.st_dev, status.st_ino) != nullptr) return;
  ChangedFile* file = begin_history(Subject::at(path, status, is_exclusive), recording);
  if (file == nullptr || !is_exclusive) return;
  file->is_durable = !is_at_rest;
  if (is_at_rest && !may_regrow(*file)) seal(*file, recording);
}

void seal_resting_files() {
  const Duration now = os::now();
  const auto is_due = [&](const uint64_t& epoch) {
    const ChangedFile& file = changed_files[&epoch - unsealed_in.data()];
    return epoch == job.epoch && file.epoch == epoch && file.is_unrecorded && file.is_logged &&
           now - file.changed_at >= kRestingTime && !may_regrow(file);
  };
  // A run is amended in place, so a seal that got to the disk first would vouch for an older version.
  if (Recording recording; std::ranges::none_of(unsealed_in, is_due) || !recording.want_sync_if_affordable())
    return;
  Recording recording;
  recording.want_optional_sync();
  for (const uint64_t& epoch : unsealed_in) {
    if (is_due(epoch)) seal(changed_files[&epoch - unsealed_in.data()], recording);
  }
}

void forget_changed_files() {
  for (ChangedFile& file : changed_files) {
    if (file.epoch != 0) file = {};
  }
}

}  // namespace nv::resume

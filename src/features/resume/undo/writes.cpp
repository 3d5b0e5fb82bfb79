#include "features/resume/undo/writes.h"

#include "features/resume/calls/file_ids.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/unclaimed.h"

namespace nv::resume {
namespace {

// Appends to a file take turns, so that each knows where it has gone.
using AppendTurns = std::array<os::Lock, 64>;
NV_SHARED_STATE(AppendTurns, append_turns, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(FileChange*, change_under_way, /*fork=*/os::kKept, /*resume=*/os::kKept);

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
  change->subject_.inode = Inode::of(status);
  const Intent intent = change->intent_;
  switch (intent.kind) {
    case kAppend: return change->append(intent.bytes);
    case kWrite: return change->write(intent.range, intent.may_append, intent.bytes);
    case kReshape: return change->reshape(intent.range, intent.size);
  }
}

void FileChange::take_turn() {
  if (!turn_) turn_.emplace(append_turns[subject_.inode.number % append_turns.size()]);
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
  ChangedFile* file = find_changed(subject_.inode);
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
  ChangedFile* file = find_changed(subject_.inode);
  struct stat status {};
  if (file == nullptr || file->serial != serial_ || examine(subject_, status) != 0) return;
  if (std::cmp_less(status.st_size, file->run.file_size)) note_shrunk(*file);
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
  const os::Text name = subject.path != nullptr ? *subject.path : name_of_open(subject.descriptor);
  if (!name.empty()) watch_mapped_file(name);
  Recording recording;
  ChangedFile* file = history_of(subject, recording);
  if (file == nullptr) return;
  job.maps_files = true;
  if (Output* output = file->output()) output->is_mapped = true;
  log_blocks(*file, subject, {0, SIZE_MAX}, recording);
  log_overwriting(*file, {0, SIZE_MAX}, 0, {}, recording);
}

void log_shared(Inode real) {
  Recording recording;
  const ChangedFile* file = find_changed(real);
  recording.log({Undo::kShared, {}, shown_id(real).number, {}, {}, file != nullptr ? file->serial : 0});
}

}  // namespace nv::resume

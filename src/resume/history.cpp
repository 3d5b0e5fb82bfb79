#include "resume/history.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "resume/job.h"
#include "resume/paths.h"

namespace nv::resume {
namespace {

constexpr size_t kChunkSize = 256 * kKiB;
constexpr size_t kMostMoved = kGiB;

// Visits the parts of the range that none of the others cover. Those are in order and apart.
template <class Visit>
void for_each_gap(ByteRange range, std::span<const ByteRange> covered, Visit visit) {
  auto each = std::ranges::partition_point(covered, [&](ByteRange one) { return one.end <= range.begin; });
  for (; each != covered.end() && each->begin < range.end; ++each) {
    if (range.begin < each->begin) visit(ByteRange{range.begin, each->begin});
    range.begin = each->end;
  }
  if (!range.empty()) visit(range);
}

// `bytes` are empty for zeros.
bool holds(int file, ByteRange range, std::string_view bytes) {
  const os::ScopedArray<char> buffer(kChunkSize);
  for (size_t done = 0; done < range.size();) {
    const long count = os::sys_retrying(SYS_pread64, file, buffer.begin(),
                                        std::min(kChunkSize, range.size() - done), range.begin + done);
    if (count <= 0) return count == 0 && bytes.empty();
    const std::string_view found(buffer.begin(), count);
    if (bytes.empty() ? found.find_first_not_of('\0') != std::string_view::npos
                      : found != std::string_view(&bytes[done], count))
      return false;
    done += count;
  }
  return true;
}

// Whether the range has only lines that the library itself has printed.
bool holds_messages(int file, ByteRange range) {
  const os::ScopedArray<char> buffer(kChunkSize);
  const long count = os::sys_retrying(SYS_pread64, file, buffer.begin(), kChunkSize, range.begin);
  if (std::cmp_less(count, range.size())) return false;
  std::string_view rest(buffer.begin(), range.size());
  while (rest.starts_with("nvthreads: ")) os::take_until(rest, '\n');
  return rest.empty();
}

long add_bytes(int file, ByteRange range, os::Array<char>& bytes) {
  bytes.reserve(bytes.size() + range.size());
  while (!range.empty()) {
    const long count = os::sys_retrying(SYS_pread64, file, bytes.end(), range.size(), range.begin);
    if (count <= 0) return count == 0 ? -EIO : count;
    bytes.resize(bytes.size() + count);
    range.begin += count;
  }
  return 0;
}

Verdict::Doomed read_doomed(int file, ByteRange range) {
  Verdict::Doomed bytes{};
  os::sys_retrying(SYS_pread64, file, bytes.data(), std::min(range.size(), bytes.size()), range.begin);
  return bytes;
}

// A power failure in the midst of the cut may leave the old size, with zeros in place of any of the bytes.
bool has_doomed(int file, ByteRange range, const Verdict::Doomed& doomed) {
  return std::ranges::equal(read_doomed(file, range), doomed,
                            [](char found, char old) { return found == old || found == 0; });
}

size_t size_of(const Opened& file) { return std::max(file.call(SYS_lseek, 0, SEEK_END), 0L); }

long write_zeros(const Opened& file, ByteRange range) {
  if (size_of(file) < range.end) file.call(SYS_ftruncate, range.end);
  if (file.call(SYS_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.begin, range.size()) == 0)
    return 0;
  const os::ScopedArray<std::byte> zeros(kChunkSize);
  long result = 0;
  for (; result == 0 && !range.empty(); range.begin += kChunkSize)
    result = write_whole(file.number(), {zeros.begin(), std::min(kChunkSize, range.size())}, range.begin);
  return result;
}

// Others may be appending even now, so the file is cut the moment that the last of their bytes have moved.
long splice(const Opened& file, const Verdict& verdict, std::string_view moved) {
  size_t end = verdict.offset + moved.size();
  if (size_of(file) < verdict.size || !has_doomed(file.number(), {end, verdict.size}, verdict.doomed))
    return 0;
  long result = write_whole(file.number(), std::as_bytes(std::span(moved)), verdict.offset);
  if (result == 0 && !moved.empty()) result = file.call(SYS_fdatasync);
  os::ScopedArray<char> later;
  for (size_t done = verdict.size; result == 0 && size_of(file) > done; later.clear()) {
    result = add_bytes(file.number(), {done, size_of(file)}, later);
    if (result == 0) result = write_whole(file.number(), std::as_bytes(std::span(later)), end);
    done += later.size();
    end += later.size();
  }
  return result != 0 ? result : file.call(SYS_ftruncate, end);
}

// A lease is refused while the file is open for writing. NFS refuses them anyway, but tells such a writer
// that its file has gone.
bool has_writers(const os::Text& path) {
  const Opened file(path, O_RDONLY);
  struct statfs system {};
  if (file.call(SYS_fstatfs, &system) != 0 || system.f_type == NFS_SUPER_MAGIC) return false;
  // A writer that comes meanwhile would have this process signalled.
  file.call(SYS_fcntl, F_SETSIG, SIGURG);
  // The threads of a run that has just been killed may have yet to let go.
  for (int attempt = 0; attempt < 50; ++attempt) {
    if (file.call(SYS_fcntl, F_SETLEASE, F_RDLCK) != -EAGAIN) return false;
    os::sleep_for(2ms);
  }
  return true;
}

}  // namespace

bool Circumstances::is_within_lease(const struct stat& status) const {
  // A file server has a clock of its own.
  constexpr Duration kClockError = 2s;
  return lease != 0ns && os::to_duration(status.st_mtim) <= lease + kClockError;
}

struct History::Evidence {
  int file;
  size_t size;
  Duration modified;
  bool has_spawned;
  bool may_be_torn;       // The power may have failed, and nobody has written since.
  bool may_lack_records;  // The job may have written more than the runs say.
  bool has_diagnostics;
  bool is_same_boot;
};

History::History(const UndoLog& log, std::span<const size_t> offsets)
    : log_(log),
      first_(log.read(offsets[0], first_bytes_)),
      path_(located(first_)),
      is_unrecorded_(first_.is_exclusive) {
  if (!first_.is_exclusive) turn_.emplace(path_);
  os::ScopedArray<char> buffer;
  for (const size_t offset : offsets.subspan(1)) {
    const UndoRecord record = log.read(offset, buffer);
    is_unrecorded_ |= record.kind == Undo::kUnrecorded;
    if (record.kind == Undo::kBytes || record.kind == Undo::kHole) kept_.push_back(offset);
    if (record.kind != Undo::kRun) continue;
    runs_.resize(std::max<size_t>(runs_.size(), record.number));
    runs_[record.number - 1] = record.data_as<Run>();
  }
  os::ScopedArray<ByteRange> ranges;
  for (const Run& run : runs_) {
    for (const ByteRange& range : {run.range, run.pending.range}) {
      if (!range.empty()) ranges.push_back(range);
    }
  }
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  for (const ByteRange& range : ranges) {
    if (written_.empty() || written_.back().end < range.begin) written_.push_back(range);
    written_.back().end = std::max(written_.back().end, range.end);
  }
}

size_t History::own_size() const {
  return runs_.empty() ? first_.number : std::max(runs_.back().file_size, runs_.back().pending.range.end);
}

template <class Visit>
void History::for_each_kept(Visit visit) const {
  os::ScopedArray<char> buffer;
  for (size_t index = kept_.size(); index-- > 0;) {
    const UndoRecord record = log_.read(kept_[index], buffer);
    if (record.kind == Undo::kHole) {
      visit(ByteRange{record.number, record.data_as<size_t>()}, std::string_view());
    } else {
      visit(ByteRange::sized(record.number, record.data.size()), record.data);
    }
  }
}

// Another job that has taken its own bytes out of the file has moved these down. Returns false if only a part
// of some are there.
bool History::locate_appends(const Evidence& evidence, os::Array<ByteRange>& found) const {
  // The job may well have written the same bytes before.
  const auto earlier = first_.data_as<Sample>();
  size_t earlier_end = 0;
  if (!earlier.range.empty() && !runs_.empty()) {
    earlier_end = earlier.range.size() + (earlier.is_in_place(evidence.file)
                                              ? earlier.range.begin
                                              : earlier.find_below(evidence.file, 0).value_or(0));
  }
  const auto locate = [&](Sample bytes, bool is_pending) {
    const size_t lowest = found.empty() ? std::min(earlier_end, bytes.range.begin) : found.back().end;
    if (bytes.range.empty()) return true;
    // A pending one has come after the job's last, wherever that is now.
    if (is_pending && !found.empty()) bytes.range = ByteRange::sized(lowest, bytes.range.size());
    std::optional<size_t> place;
    if (bytes.range.begin >= lowest && bytes.is_in_place(evidence.file)) place = bytes.range.begin;
    if (!place && is_pending) place = bytes.find_above(evidence.file);
    if (!place && !evidence.may_be_torn) place = bytes.find_below(evidence.file, lowest);
    if (place) found.push_back(ByteRange::sized(*place, bytes.range.size()));
    if (place || bytes.range.begin < lowest || !bytes.begins_in_place(evidence.file)) return true;
    // A kill cuts a write short only between two pages.
    if (is_pending && evidence.is_same_boot && bytes.range.whole_pages().size() == kPageSize) return true;
    if (evidence.size >= bytes.range.end || !(is_pending || evidence.may_be_torn)) return false;
    found.push_back({bytes.range.begin, evidence.size});
    return true;
  };
  return std::ranges::all_of(runs_, [&](const Run& run) {
    const bool has_landed = &run != &runs_.back();
    return locate(run.written, false) && (has_landed || locate(run.pending, true));
  });
}

std::optional<Verdict> History::judge_appends(const Evidence& evidence, os::Array<char>& moved) const {
  const size_t old_size = first_.number;
  const auto cut_at = [&](size_t offset, bool keeps_size) {
    const Verdict::Doomed doomed = read_doomed(evidence.file, {offset + moved.size(), evidence.size});
    return Verdict{Verdict::kSplice, keeps_size, offset,
                   evidence.size,    doomed,     keeps_size ? evidence.modified : first_.time};
  };
  const bool is_alone = std::ranges::none_of(runs_, &Run::follows_others);
  // The appends may be lost, and yet have left their time, by which an input would seem changed.
  if (evidence.size == old_size && evidence.may_be_torn && is_alone)
    return Verdict{Verdict::kRestoreRuns, true, 0, 0, {}, first_.time};
  if (evidence.size > old_size && evidence.may_be_torn && is_alone && !evidence.has_spawned &&
      (is_unrecorded_ || evidence.size <= own_size())) {
    Verdict verdict = cut_at(old_size, false);
    verdict.is_in_doubt = !holds(evidence.file, {std::min(own_size(), evidence.size), evidence.size}, {});
    return verdict;
  }

  os::ScopedArray<ByteRange> own;
  const bool is_located = locate_appends(evidence, own);
  const size_t begin = own.empty() ? old_size : std::min(old_size, own[0].begin);
  // A hole is what a seek has left.
  bool has_others = false;
  bool has_unknown = false;
  for_each_gap({begin, evidence.size}, own, [&](ByteRange gap) {
    if (holds(evidence.file, gap, {})) return;
    has_others = true;
    has_unknown |= !holds_messages(evidence.file, gap);
  });
  if (is_located && !has_others && evidence.size > begin && !runs_.empty())
    return cut_at(begin, begin != old_size);
  if (!evidence.has_diagnostics && (!is_located || (has_unknown && evidence.may_lack_records)))
    return std::nullopt;
  if (own.empty()) return Verdict{Verdict::kLeave, true, 0, 0, {}, {}};
  long result = evidence.size - own[0].begin > kMostMoved ? -EFBIG : 0;
  for_each_gap({own[0].begin, evidence.size}, own, [&](ByteRange gap) {
    if (result == 0) result = add_bytes(evidence.file, gap, moved);
  });
  if (result != 0) return std::nullopt;
  return cut_at(own[0].begin, true);
}

bool History::has_other_changes(int file) const {
  bool differs = false;
  for_each_kept([&](ByteRange kept, std::string_view bytes) {
    for_each_gap(kept, written_, [&](ByteRange gap) {
      const char* old = bytes.data() + (gap.begin - kept.begin);
      differs |= !holds(file, gap, bytes.empty() ? bytes : std::string_view(old, gap.size()));
    });
  });
  return differs;
}

std::optional<Verdict> History::judge_overwrites(const Evidence& evidence) const {
  const size_t old_size = first_.number;
  const auto restore = [&](bool all, bool keeps_size) {
    return Verdict{all ? Verdict::kRestoreAll : Verdict::kRestoreRuns, keeps_size, 0, 0, {},
                   keeps_size ? evidence.modified : first_.time};
  };
  if (first_.is_exclusive && evidence.has_spawned) return restore(true, false);
  if (evidence.may_be_torn && is_unrecorded_) return restore(true, false);

  // One who has been told to cut the file back may have done so.
  const Sample last = runs_.empty() || runs_.back().is_appended ? Sample{} : runs_.back().written;
  const bool is_cut_back = evidence.size <= old_size && last.range.end > old_size;
  if (!last.range.empty() && !evidence.may_be_torn && !evidence.has_spawned && !is_cut_back &&
      !last.is_in_place(evidence.file))
    return std::nullopt;
  if (first_.is_exclusive)
    return evidence.size <= std::max(own_size(), old_size) ? std::optional(restore(true, false))
                                                           : std::nullopt;

  if (evidence.may_lack_records && !evidence.has_spawned && has_other_changes(evidence.file))
    return std::nullopt;
  // A power failure may have kept any size that the job has given the file.
  bool has_others = evidence.size > std::max(own_size(), old_size) && !evidence.may_be_torn;
  for_each_gap({old_size, evidence.size}, written_,
               [&](ByteRange gap) { has_others |= !holds(evidence.file, gap, {}); });
  if (!has_others) return restore(false, false);
  const bool keeps_within = std::ranges::all_of(
      runs_, [&](const Run& run) { return run.file_size == old_size && run.range.end <= old_size; });
  return keeps_within && !evidence.may_lack_records ? std::optional(restore(false, true)) : std::nullopt;
}

Verdict History::judge(const Circumstances& circumstances, bool has_diagnostics,
                       os::Array<char>& moved) const {
  struct stat status {};
  // A launcher with other rights may have opened the log.
  if (os::sys(SYS_lstat, path_.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (has_diagnostics && os::sys(SYS_access, path_.c_str(), R_OK | W_OK) != 0))
    return {Verdict::kLeave, true, 0, 0, {}, {}};
  const auto size = static_cast<size_t>(status.st_size);
  const bool may_be_torn = !circumstances.is_same_boot && circumstances.is_within_lease(status);
  if (first_.kind == Undo::kContents && runs_.empty() && size == first_.number &&
      !(may_be_torn && first_.is_exclusive))
    return {Verdict::kLeave, false, 0, 0, {}, {}};
  // It may be a stand-in.
  if (size == 0 && first_.number == 0) return {Verdict::kRestoreAll, false, 0, 0, {}, first_.time};
  if (first_.is_exclusive && !circumstances.has_log)
    return {Verdict::kRestoreAll, false, 0, 0, {}, first_.time};
  const Opened file(open_own_file(path_, O_RDONLY));
  if (!file.is_open()) refuse("it needs ", path_, ": ", os::Errno{file.number()});
  const Evidence evidence{
      file.number(),
      size,
      os::to_duration(status.st_mtim),
      circumstances.has_spawned,
      may_be_torn,
      circumstances.has_spawned || !circumstances.has_log || (!circumstances.is_same_boot && is_unrecorded_),
      has_diagnostics,
      circumstances.is_same_boot};
  const bool only_appends = !first_.is_exclusive && std::ranges::all_of(runs_, &Run::is_appended);
  if (const auto verdict = only_appends ? judge_appends(evidence, moved) : judge_overwrites(evidence))
    return *verdict;
  if (has_diagnostics) return {Verdict::kLeave, true, 0, 0, {}, {}};
  const char* writer =
      circumstances.has_spawned ? "a child of the job or another program" : "another program";
  if (first_.kind == Undo::kCreatedFile)
    refuse(writer, " has written to ", path_, ", which the job had only just made. Move it away to go on");
  if (size > first_.number) {
    refuse(writer, " has written to ", path_,
           ", and the job's own bytes cannot be told from those. To go on, save what you need and cut it to ",
           first_.number, " bytes");
  }
  refuse(writer, " has written to ", path_, ", and the job's own bytes cannot be told from those");
}

long History::restore_kept(const Opened& file, bool only_runs) const {
  long result = 0;
  for_each_kept([&](ByteRange kept, std::string_view bytes) {
    const auto restore = [&](ByteRange range) {
      if (result != 0 || range.empty()) return;
      result = bytes.empty()
                   ? write_zeros(file, range)
                   : write_whole(file.number(),
                                 std::as_bytes(std::span(&bytes[range.begin - kept.begin], range.size())),
                                 range.begin);
    };
    if (!only_runs) return restore(kept);
    const auto* run =
        std::ranges::partition_point(written_, [&](ByteRange each) { return each.end <= kept.begin; });
    for (; run != written_.end() && run->begin < kept.end; ++run) restore(*run & kept);
  });
  return result;
}

long History::set_aside(ByteRange range) const {
  const Opened file(open_own_file(path_, O_RDONLY));
  if (size_of(file) < range.end) return 0;
  const os::Text path = os::Text::of(path_, ".unclaimed");
  const Opened copy(path, O_WRONLY | O_CREAT, 0600);
  long result = copy.call(SYS_lseek, 0, SEEK_END);
  while (!os::failed(result) && !range.empty()) {
    result = copy.call(SYS_sendfile, file.number(), &range.begin, range.size());
    if (result == 0) result = -EIO;
  }
  if (!os::failed(result)) result = copy.call(SYS_fsync);
  if (result == 0) result = Opened(parent_of(path.view()), O_RDONLY).call(SYS_fsync);
  if (result == 0)
    os::warn("the end of ", path_, " was written as the job died, and is taken for its own; ", path,
             " has a copy");
  return result;
}

long History::take_back(const Verdict& verdict, std::string_view moved) const {
  if (verdict.kind == Verdict::kLeave) return 0;
  const bool removes = first_.kind == Undo::kCreatedFile && !verdict.keeps_size;
  long result = verdict.is_in_doubt ? set_aside({own_size(), verdict.size}) : 0;
  if (result == 0 && !(removes && first_.is_exclusive)) result = restore(verdict, moved);
  turn_.reset();
  struct stat status {};
  if (result != 0 || !removes) return result;
  // Another may have come to append meanwhile.
  if (!first_.is_exclusive &&
      (has_writers(path_) || (os::sys(SYS_stat, path_.c_str(), &status) == 0 && status.st_size != 0)))
    return 0;
  result = os::sys(SYS_unlink, path_.c_str());
  return result != 0 ? result : Opened(parent_of(path_.view()), O_RDONLY).call(SYS_fsync);
}

// A file that is too short stays so: filling it with zeros would hide that.
long History::restore(const Verdict& verdict, std::string_view moved) const {
  const Opened file(open_own_file(path_, O_RDWR));
  if (!file.is_open()) return file.number();
  long result = verdict.kind == Verdict::kSplice ? splice(file, verdict, moved)
                                                 : restore_kept(file, verdict.kind == Verdict::kRestoreRuns);
  if (result == 0 && verdict.kind != Verdict::kSplice && !verdict.keeps_size && size_of(file) > first_.number)
    result = file.call(SYS_ftruncate, first_.number);
  const timespec times[] = {{0, UTIME_OMIT}, os::to_timespec(verdict.modified)};
  if (verdict.modified != 0ns) file.call(SYS_utimensat, nullptr, &times[0], 0);
  return result != 0 ? result : file.call(SYS_fsync);
}

}  // namespace nv::resume

#include "features/resume/rollback/history.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/file_bytes.h"

namespace nv::resume {
namespace {

// Puts the ranges in order, and joins those that touch.
void join(os::Array<ByteRange>& ranges) {
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  size_t count = 0;
  for (const ByteRange range : ranges) {
    if (range.empty()) continue;
    if (count == 0 || ranges[count - 1].end < range.begin) ranges[count++] = range;
    ranges[count - 1].end = std::max(ranges[count - 1].end, range.end);
  }
  ranges.resize(count);
}

}  // namespace

bool Circumstances::is_within_lease(const struct stat& status) const {
  // A file server has a clock of its own.
  constexpr Duration kClockError = 2s;
  return lease != 0ns && os::to_duration(status.st_mtim) <= lease + kClockError;
}

History::History(const UndoLog& log, std::span<const size_t> offsets, const std::optional<os::Text>& stand_in)
    : log_(log),
      first_(log.read(offsets[0], first_bytes_)),
      path_(stand_in.value_or(located(first_))),
      is_unrecorded_(first_.is_exclusive) {
  if (!first_.is_exclusive) turn_.emplace(path_);
  os::ScopedArray<char> buffer;
  for (const size_t offset : offsets.subspan(1)) {
    const UndoRecord record = log.read(offset, buffer);
    if (record.kind == Undo::kUnrecorded || record.kind == Undo::kRecorded)
      is_unrecorded_ = record.kind == Undo::kUnrecorded;
    if (record.kind == Undo::kBytes || record.kind == Undo::kHole) kept_.push_back(offset);
    is_shared_ |= record.kind == Undo::kShared;
    if (record.kind != Undo::kRun) continue;
    runs_.resize(std::max<size_t>(runs_.size(), record.number));
    const Run& run = runs_[record.number - 1] = record.data_as<Run>();
    for (const Sample& sample : {run.written, run.pending}) {
      if (!sample.range.empty()) samples_.push_back(sample);
    }
  }
  for (const Run& run : runs_) {
    written_.push_back(run.range);
    written_.push_back(run.pending.range);
    is_alone_ &= !run.follows_others;
  }
  join(written_);
  std::ranges::sort(samples_, {}, [](const Sample& each) { return each.range.end; });
}

size_t History::lowest_offset() const {
  size_t lowest = first_.number;
  const auto add = [&](ByteRange range) { lowest = range.empty() ? lowest : std::min(lowest, range.begin); };
  add(first_.data_as<Sample>().range);
  for_each_kept([&](ByteRange kept, std::string_view /*bytes*/) { add(kept); });
  std::ranges::for_each(written_, add);
  std::ranges::for_each(samples_, add, &Sample::range);
  return lowest;
}

size_t History::own_size() const {
  return runs_.empty() ? first_.number : std::max(runs_.back().file_size, runs_.back().pending.range.end);
}

// A few bytes may match by chance, so those count only where they follow what is proven.
size_t History::proven_end(int file, size_t end) const {
  constexpr size_t kTellingSize = 16;
  for (size_t index = samples_.size(); index-- > 0 && samples_[index].range.end > end;) {
    const Sample& each = samples_[index];
    if (each.range.size() >= kTellingSize && each.is_in_place(file)) end = each.range.end;
  }
  for (const Sample& each : samples_) {
    if (each.range.contains(end) && each.is_in_place(file)) end = each.range.end;
  }
  return end;
}

// Another's append can lie where the job has written only if the file has been shorter than that.
void History::list_safe_ranges(int file, const Verdict& verdict, os::Array<ByteRange>& ranges) const {
  if (verdict.kind == Verdict::kRestoreRuns)
    for_each_gap({0, first_.number}, written_, [&](ByteRange gap) { ranges.push_back(gap); });
  for (const Sample& each : samples_) {
    if (each.is_in_place(file)) ranges.push_back(each.range);
  }
  if (runs_.empty() || !runs_.back().has_shrunk) {
    for (const ByteRange& range : written_) ranges.push_back(range & ByteRange{0, first_.number});
  }
  join(ranges);
}

Verdict History::judge(const Circumstances& circumstances, Treatment treatment,
                       os::Array<char>& moved) const {
  const bool has_diagnostics = treatment == Treatment::kDiagnostics;
  const struct stat status = os::link_status_at(path_.c_str());
  // A launcher with other rights may have opened the log.
  if (!S_ISREG(status.st_mode) || (has_diagnostics && os::sys(SYS_access, path_.c_str(), R_OK | W_OK) != 0))
    return Verdict::leave(true);
  const auto size = static_cast<size_t>(status.st_size);
  const bool may_be_torn = !circumstances.is_same_boot && circumstances.is_within_lease(status);
  const bool may_lack_records = circumstances.has_spawned || (!circumstances.is_same_boot && is_unrecorded_);
  if (first_.kind == Undo::kContents && runs_.empty()) {
    if (size == first_.number && !(may_be_torn && first_.is_exclusive)) return Verdict::leave(false);
    if (treatment == Treatment::kBlank && !may_lack_records) return Verdict::leave(true);
  }
  // It may be a stand-in.
  if (size == 0 && first_.number == 0) return {.kind = Verdict::kRestoreAll, .modified = first_.time};
  const Opened file(open_own_file(path_, O_RDONLY));
  if (!file.is_open()) refuse("it needs ", path_, ": ", os::Errno{file.number()});
  const Evidence evidence{.file = file.number(),
                          .size = size,
                          .modified = os::to_duration(status.st_mtim),
                          .has_spawned = circumstances.has_spawned,
                          .may_be_torn = may_be_torn,
                          .may_lack_records = may_lack_records,
                          .has_diagnostics = has_diagnostics,
                          .is_same_boot = circumstances.is_same_boot,
                          .has_later_time = !circumstances.is_copy && !circumstances.is_within_lease(status),
                          .has_shared_mapping = is_shared_ || circumstances.has_shared_mapping};
  const bool only_appends = !first_.is_exclusive && std::ranges::all_of(runs_, &Run::is_appended);
  if (const auto verdict = only_appends ? judge_appends(evidence, moved) : judge_overwrites(evidence))
    return *verdict;
  if (has_diagnostics) return Verdict::leave(true);
  const os::Text path = located(first_);
  const char* writer =
      circumstances.has_spawned ? "a child of the job or another program" : "another program";
  if (first_.kind == Undo::kCreatedFile)
    refuse(writer, " has written to ", path, ", which the job had only just made. Move it away to go on");
  if (size > first_.number) {
    refuse(writer, " has written to ", path,
           ", and the job's own bytes cannot be told from those. To go on, save what you need and cut it to ",
           first_.number, " bytes");
  }
  refuse(writer, " has written to ", path, ", and the job's own bytes cannot be told from those");
}

}  // namespace nv::resume

// The verdict on a file that the job has only appended to.
#include "features/resume/rollback/file_bytes.h"
#include "features/resume/rollback/history.h"

namespace nv::resume {
namespace {

constexpr size_t kMostMoved = kGiB;

// Whether the range has only lines that the library itself has printed.
bool holds_messages(int file, ByteRange range) {
  const os::ScopedArray<char> buffer(kChunkSize);
  const long count = os::sys_retrying(SYS_pread64, file, buffer.begin(), kChunkSize, range.begin);
  if (std::cmp_less(count, range.size())) return false;
  std::string_view rest(buffer.begin(), range.size());
  while (rest.starts_with("nvthreads: ")) os::take_until(rest, '\n');
  return rest.empty();
}

}  // namespace

// Another job that has taken its own bytes out of the file has moved these down. Returns false if only a part
// of some are there. One that the file's end cuts short is found, but is `doubtful`.
bool History::locate_appends(const Evidence& evidence, os::Array<ByteRange>& found,
                             ByteRange& doubtful) const {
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
    doubtful = {bytes.range.begin, evidence.size};
    found.push_back(doubtful);
    return true;
  };
  return std::ranges::all_of(runs_, [&](const Run& run) {
    const bool has_landed = &run != &runs_.back();
    return locate(run.written, false) && (has_landed || locate(run.pending, true));
  });
}

Verdict History::cut_at(const Evidence& evidence, size_t offset, bool keeps_size) const {
  return {.kind = Verdict::kSplice,
          .keeps_size = keeps_size,
          .offset = offset,
          .size = evidence.size,
          .modified = keeps_size ? evidence.modified : first_.time};
}

// Whether the job was to append at the offset, and the file has something else there.
bool History::has_other_start(int file, size_t offset) const {
  Sample::End bytes{};
  const long count = os::sys_retrying(SYS_pread64, file, bytes.data(), bytes.size(), offset);
  bool is_expected = false;
  for (const Sample& each : samples_) {
    if (each.range.begin != offset) continue;
    const std::string_view found(bytes.data(), std::min<size_t>(std::max(count, 0L), each.end_size()));
    if (torn_prefix(found, {each.head.data(), each.end_size()}) == found.size()) return false;
    is_expected = true;
  }
  return is_expected;
}

// The job had seen no other writer when the power failed, but one may have come since.
std::optional<Verdict> History::judge_torn_appends(const Evidence& evidence, os::Array<char>& moved) const {
  const size_t old_size = first_.number;
  const ByteRange rest{std::max(old_size, proven_end(evidence.file, old_size)), evidence.size};
  if (rest.empty() || is_unrecorded_ || !has_other_start(evidence.file, rest.begin)) {
    Verdict verdict = cut_at(evidence, old_size, false);
    verdict.doubtful = rest;
    return verdict;
  }
  if (rest.begin == old_size) return Verdict::leave(true);
  if (rest.size() > kMostMoved || add_bytes(evidence.file, rest, moved) != 0) return std::nullopt;
  return cut_at(evidence, old_size, true);
}

std::optional<Verdict> History::judge_appends(const Evidence& evidence, os::Array<char>& moved) const {
  const size_t old_size = first_.number;
  // The appends may be lost, and yet have left their time, by which an input would seem changed.
  if (evidence.size == old_size && evidence.may_be_torn && is_alone_)
    return Verdict{
        .kind = Verdict::kRestoreRuns, .keeps_size = true, .size = evidence.size, .modified = first_.time};
  if (evidence.size > old_size && evidence.may_be_torn && is_alone_ && !evidence.has_spawned &&
      (is_unrecorded_ || evidence.size <= own_size()))
    return judge_torn_appends(evidence, moved);

  os::ScopedArray<ByteRange> own;
  ByteRange doubtful;
  const bool is_located = locate_appends(evidence, own, doubtful);
  const auto cut = [&](size_t offset, bool keeps_size) {
    Verdict verdict = cut_at(evidence, offset, keeps_size);
    verdict.doubtful = doubtful;
    return verdict;
  };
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
    return cut(begin, begin != old_size);
  if (!evidence.has_diagnostics && (!is_located || (has_unknown && evidence.may_lack_records)))
    return std::nullopt;
  if (own.empty()) return Verdict::leave(true);
  long result = evidence.size - own[0].begin > kMostMoved ? -EFBIG : 0;
  for_each_gap({own[0].begin, evidence.size}, own, [&](ByteRange gap) {
    if (result == 0) result = add_bytes(evidence.file, gap, moved);
  });
  if (result != 0) return std::nullopt;
  return cut(own[0].begin, true);
}

}  // namespace nv::resume

// The verdict on a file that the job has made, emptied, overwritten or mapped.
#include "features/resume/rollback/file_bytes.h"
#include "features/resume/rollback/history.h"

namespace nv::resume {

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

bool History::is_as_before(const Evidence& evidence) const {
  bool is_same = evidence.size == first_.number;
  for_each_kept([&](ByteRange kept, std::string_view bytes) {
    is_same = is_same && holds(evidence.file, kept, bytes);
  });
  return is_same;
}

// The very last may not have begun, and a kill cuts a write short only between two pages.
bool History::has_last_writes(const Evidence& evidence) const {
  if (runs_.empty() || runs_.back().is_appended) return true;
  const Sample& last = runs_.back().written;
  const Sample& pending = runs_.back().pending;
  // One who has been told to cut the file back may have done so.
  const bool is_cut_back = evidence.size <= first_.number && last.range.end > first_.number;
  if (!last.range.empty() && !is_cut_back && !last.is_in_place(evidence.file)) return false;
  if (pending.range.empty() ||
      evidence.size <= std::max(pending.range.begin, is_cut_back ? first_.number : 0))
    return true;
  if (evidence.size >= pending.range.end) return pending.is_in_place(evidence.file);
  return evidence.size % kPageSize == 0 && pending.begins_in_place(evidence.file);
}

std::optional<Verdict> History::judge_overwrites(const Evidence& evidence) const {
  const size_t old_size = first_.number;
  const auto restore = [&](bool all, bool keeps_size) {
    Verdict verdict{.kind = all ? Verdict::kRestoreAll : Verdict::kRestoreRuns,
                    .keeps_size = keeps_size,
                    .size = evidence.size,
                    .modified = keeps_size ? evidence.modified : first_.time};
    // The job's own writing would have gone over whatever another had appended to an exclusive file before.
    if (!evidence.is_same_boot || (evidence.has_spawned && first_.is_exclusive))
      verdict.doubtful = {first_.is_exclusive && is_alone_ ? proven_end(evidence.file, 0) : 0, evidence.size};
    if (evidence.has_later_time) verdict.doubtful = {0, evidence.size};
    return verdict;
  };
  if (first_.is_exclusive && evidence.has_spawned) return restore(true, false);
  if (first_.is_exclusive && !is_alone_) return std::nullopt;
  // Nothing says which bytes the job has written through a mapping. One who is refused may empty the file.
  const bool is_mapped = !written_.empty() && written_.back().end == SIZE_MAX;
  if (is_mapped && evidence.size == 0) return restore(true, false);
  if (is_mapped && (evidence.has_shared_mapping || (evidence.has_later_time && !evidence.has_spawned)) &&
      !is_as_before(evidence))
    return std::nullopt;
  if (evidence.may_be_torn && is_unrecorded_) return restore(true, false);

  if (!evidence.may_be_torn && !evidence.has_spawned && !has_last_writes(evidence)) return std::nullopt;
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

}  // namespace nv::resume

// Carrying a verdict out.
#include "features/resume/paths.h"
#include "features/resume/rollback/exclusion.h"
#include "features/resume/rollback/file_bytes.h"
#include "features/resume/rollback/history.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/rollback/verdict.h"

namespace nv::resume {
namespace {

long write_zeros(const Opened& file, ByteRange range) {
  if (size_of(file) < range.end) file.call(SYS_ftruncate, range.end);
  if (file.call(SYS_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.begin, range.size()) == 0)
    return 0;
  const os::ScopedArray<std::byte> zeros(kChunkSize);
  long result = 0;
  for (; result == 0 && !range.empty(); range.begin += kChunkSize)
    result =
        write_whole(file.number(), std::span{zeros.begin(), std::min(kChunkSize, range.size())}, range.begin);
  return result;
}

}  // namespace

long History::restore_kept(const Opened& file, bool only_runs) const {
  long result = 0;
  for_each_kept([&](ByteRange kept, std::string_view bytes) {
    const auto restore = [&](ByteRange range) {
      if (result != 0 || range.empty()) return;
      result = bytes.empty()
                   ? write_zeros(file, range)
                   : write_whole(file.number(), std::span(&bytes[range.begin - kept.begin], range.size()),
                                 range.begin);
    };
    if (!only_runs) return restore(kept);
    const auto* run =
        std::ranges::partition_point(written_, [&](ByteRange each) { return each.end <= kept.begin; });
    for (; run != written_.end() && run->begin < kept.end; ++run) restore(*run & kept);
  });
  return result;
}

// Keeps what would be lost of the range, unless it is as it was before.
long History::keep_unclaimed_in(int file, ByteRange range, std::string_view old) const {
  os::ScopedArray<char> buffer;
  for (size_t done = 0; done < range.size(); done += kChunkSize) {
    const ByteRange chunk = range & ByteRange::sized(range.begin + done, kChunkSize);
    buffer.clear();
    if (const long result = add_bytes(file, chunk, buffer); result != 0) return result;
    const auto is_old = [&](size_t index) {
      return buffer[index] == '\0' || (done + index < old.size() && buffer[index] == old[done + index]);
    };
    ByteRange changed{0, chunk.size()};
    while (!changed.empty() && is_old(changed.begin)) ++changed.begin;
    while (!changed.empty() && is_old(changed.end - 1)) --changed.end;
    if (!changed.empty())
      add_unclaimed(first_.path, chunk.begin + changed.begin, {&buffer[changed.begin], changed.size()});
  }
  return 0;
}

long History::keep_unclaimed(int file, const Verdict& verdict) const {
  if (verdict.doubtful.empty()) return 0;
  long result = 0;
  const auto keep = [&](ByteRange range, std::string_view old) {
    if (result == 0 && !range.empty()) result = keep_unclaimed_in(file, range, old);
  };
  if (verdict.kind == Verdict::kSplice) {
    keep(verdict.doubtful, {});
  } else {
    os::ScopedArray<ByteRange> safe;
    list_safe_ranges(file, verdict, safe);
    for_each_kept([&](ByteRange kept, std::string_view bytes) {
      for_each_gap(kept & verdict.doubtful, safe, [&](ByteRange gap) {
        keep(gap, bytes.empty() ? bytes : std::string_view(&bytes[gap.begin - kept.begin], gap.size()));
      });
    });
    if (!verdict.keeps_size)
      for_each_gap(verdict.doubtful & ByteRange{first_.number, SIZE_MAX}, safe,
                   [&](ByteRange gap) { keep(gap, {}); });
  }
  sync_unclaimed();
  return result;
}

// Another may have appended since the verdict, even days later if the rollback was interrupted.
long History::keep_latecomers(const Opened& file, Verdict verdict) const {
  const size_t size = size_of(file);
  if (verdict.keeps_size || size == verdict.size || size == first_.number) return 0;
  verdict.doubtful = {0, size};
  return keep_unclaimed(file.number(), verdict);
}

long History::prepare(Verdict& verdict, os::Array<char>& moved) const {
  const long result =
      verdict.doubtful.empty() ? 0 : keep_unclaimed(Opened(open_own_file(path_, O_RDONLY)).number(), verdict);
  return result == 0 && verdict.kind == Verdict::kSplice
             ? prepare_splice(turn_->file(), path_, verdict, moved)
             : result;
}

long History::take_back(const Verdict& verdict, std::string_view moved) const {
  if (verdict.kind == Verdict::kLeave) return 0;
  const bool removes = first_.kind == Undo::kCreatedFile && !verdict.keeps_size;
  const bool only_removes = removes && first_.is_exclusive;
  const Opened own(turn_ ? -EBADF : open_own_file(path_, only_removes ? O_RDONLY : O_RDWR));
  const Opened& file = turn_ ? turn_->file() : own;
  exclude_others(file, 0ms);
  long result = verdict.moves_others() || !file.is_open() ? 0 : keep_latecomers(file, verdict);
  if (result == 0 && !only_removes) result = restore(file, verdict, moved);
  turn_.reset();
  if (!removes || (result != 0 && result != -ENOENT)) return result;
  if (!only_removes) return remove_if_unused(path_);
  result = os::sys(SYS_unlink, path_.c_str());
  return result != 0 ? result : Opened(parent_of(path_.view()), O_RDONLY).call(SYS_fsync);
}

long History::take_back_in_copy(const Opened& copy, const Verdict& verdict, std::string_view moved) const {
  long result = verdict.moves_others() ? write_whole(copy.number(), moved, verdict.offset)
                                       : restore_kept(copy, verdict.kind == Verdict::kRestoreRuns);
  if (result == 0 && verdict.moves_others()) result = copy.call(SYS_ftruncate, verdict.offset + moved.size());
  return result != 0 ? result : restore_size_and_time(copy, verdict);
}

long History::restore(const Opened& file, const Verdict& verdict, std::string_view moved) const {
  if (!file.is_open()) return file.number();
  long result = verdict.moves_others() ? splice(file, verdict, moved)
                                       : restore_kept(file, verdict.kind == Verdict::kRestoreRuns);
  if (result == 0) result = restore_size_and_time(file, verdict);
  return result != 0 ? result : file.call(SYS_fsync);
}

// A file that is too short stays so: filling it with zeros would hide that.
long History::restore_size_and_time(const Opened& file, const Verdict& verdict) const {
  const bool cuts = !verdict.moves_others() && !verdict.keeps_size && size_of(file) > first_.number;
  const long result = cuts ? file.call(SYS_ftruncate, first_.number) : 0;
  const timespec times[] = {{0, UTIME_OMIT}, os::to_timespec(verdict.modified)};
  if (verdict.modified != 0ns) file.call(SYS_utimensat, nullptr, &times[0], 0);
  return result;
}

}  // namespace nv::resume

// Carrying a verdict out.
#include <linux/magic.h>
#include <sys/statfs.h>

#include "resume/file_bytes.h"
#include "resume/history.h"
#include "resume/paths.h"
#include "resume/unclaimed.h"

namespace nv::resume {
namespace {

// A power failure in the midst of the cut may leave the old size, with zeros in place of any of the bytes.
bool has_doomed(int file, ByteRange range, const Verdict::Doomed& doomed) {
  return std::ranges::equal(Verdict::read_doomed(file, range), doomed,
                            [](char found, char old) { return found == old || found == 0; });
}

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

long History::keep_unclaimed(const Verdict& verdict) const {
  if (verdict.doubtful.empty()) return 0;
  const Opened file(open_own_file(path_, O_RDONLY));
  long result = 0;
  const auto keep = [&](ByteRange range, std::string_view old) {
    if (result == 0 && !range.empty()) result = keep_unclaimed_in(file.number(), range, old);
  };
  if (verdict.kind == Verdict::kSplice) {
    keep(verdict.doubtful, {});
  } else {
    os::ScopedArray<ByteRange> own;
    list_own_ranges(file.number(), own);
    for_each_kept([&](ByteRange kept, std::string_view bytes) {
      for_each_gap(kept & verdict.doubtful, own, [&](ByteRange gap) {
        keep(gap, bytes.empty() ? bytes : std::string_view(&bytes[gap.begin - kept.begin], gap.size()));
      });
    });
    if (!verdict.keeps_size)
      for_each_gap(verdict.doubtful & ByteRange{first_.number, SIZE_MAX}, own,
                   [&](ByteRange gap) { keep(gap, {}); });
  }
  sync_unclaimed();
  return result;
}

long History::take_back(const Verdict& verdict, std::string_view moved) const {
  if (verdict.kind == Verdict::kLeave) return 0;
  const bool removes = first_.kind == Undo::kCreatedFile && !verdict.keeps_size;
  long result = removes && first_.is_exclusive ? 0 : restore(verdict, moved);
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

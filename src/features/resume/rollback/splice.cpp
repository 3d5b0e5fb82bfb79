#include "features/resume/rollback/verdict.h"

#include <linux/falloc.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/exclusion.h"
#include "features/resume/rollback/file_bytes.h"

namespace nv::resume {
namespace {

// The padding is one line, which ends in a mark that no other has.
constexpr std::string_view kPaddingStart = "nvthreads: room for a rollback ";
constexpr size_t kMarkSize = 32;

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

// If others could not be excluded, the file is at least cut the moment that the last of their bytes have
// moved.
long move_down_and_cut(const Opened& file, const Verdict& verdict, std::string_view moved) {
  size_t end = verdict.offset + moved.size();
  if (size_of(file) < verdict.size || !has_doomed(file.number(), {end, verdict.size}, verdict.doomed))
    return 0;
  long result = write_whole(file.number(), moved, verdict.offset);
  if (result == 0 && !moved.empty()) result = file.call(SYS_fdatasync);
  os::ScopedArray<char> later;
  for (size_t done = verdict.size; result == 0 && size_of(file) > done; later.clear()) {
    result = add_bytes(file.number(), {done, size_of(file)}, later);
    if (result == 0) result = write_whole(file.number(), later, end);
    done += later.size();
    end += later.size();
  }
  return result != 0 ? result : file.call(SYS_ftruncate, end);
}

// The mark is at the end of the padding until it is in the blocks that go, and then goes with those.
long move_up_and_collapse(const Opened& file, const Verdict& verdict, std::string_view moved) {
  const std::string_view mark(verdict.doomed.data(), kMarkSize);
  const ByteRange gap{verdict.offset, verdict.size - moved.size()};
  const auto write_durably = [&](std::string_view bytes, size_t offset) {
    const long result = write_whole(file.number(), bytes, offset);
    return result != 0 ? result : file.call(SYS_fdatasync);
  };
  long result = 0;
  if (!holds(file.number(), ByteRange::sized(gap.begin, kMarkSize), mark)) {
    if (!holds(file.number(), {verdict.size - kMarkSize, verdict.size}, mark)) return 0;
    result = write_durably(mark, gap.begin);
  }
  if (result == 0) result = write_durably(moved, gap.end);
  return result != 0 ? result : file.call(SYS_fallocate, FALLOC_FL_COLLAPSE_RANGE, gap.begin, gap.size());
}

// 0 if the file system cannot take blocks out.
size_t collapsible_size(const os::Text& path) {
  const Opened trial(parent_of(path.view()), O_TMPFILE | O_RDWR, 0600);
  struct statfs system {};
  const bool can = trial.call(SYS_fstatfs, &system) == 0 &&
                   trial.call(SYS_ftruncate, 2 * system.f_bsize) == 0 &&
                   trial.call(SYS_fallocate, FALLOC_FL_COLLAPSE_RANGE, 0, system.f_bsize) == 0;
  return can ? system.f_bsize : 0;
}

// Returns where it has gone, or an error.
long append_padding(const Opened& file, size_t size, Verdict::Doomed& mark) {
  const os::ScopedArray<char> padding(size);
  std::fill(std::ranges::copy(kPaddingStart, padding.begin()).out, padding.end(), ' ');
  const os::Text end = os::Text::of(os::read_clock(CLOCK_REALTIME).count(), "\n");
  std::ranges::copy(end.view(), padding.end() - end.view().size());
  std::copy(padding.end() - kMarkSize, padding.end(), mark.begin());
  const iovec whole{padding.begin(), size};
  long result = file.call(SYS_pwritev2, &whole, 1, -1L, 0, RWF_APPEND);
  if (!os::failed(result)) result = std::cmp_equal(result, size) ? file.call(SYS_fdatasync) : -ENOSPC;
  return result != 0 ? result : file.call(SYS_lseek, 0, SEEK_CUR) - static_cast<long>(size);
}

// A rollback that was interrupted before its verdict has left that.
void drop_padding(os::Array<char>& moved) {
  for (;;) {
    const std::string_view text(moved.begin(), moved.size());
    const size_t begin = text.find(kPaddingStart);
    const size_t last = text.find('\n', begin);
    if (last == std::string_view::npos) return;
    moved.resize(std::copy(&moved[last] + 1, moved.end(), &moved[begin]) - moved.begin());
  }
}

bool is_given(const Opened& file) {
  const Inode inode = Inode::of(os::status_of(file.number()));
  return std::ranges::any_of(
      job.inherited, [&](const Given& given) { return given.kind == Given::kFile && given.inode == inode; });
}

}  // namespace

long prepare_splice(const Opened& file, const os::Text& path, Verdict& verdict, os::Array<char>& moved) {
  drop_padding(moved);
  verdict.doomed = read_doomed(file.number(), {verdict.offset + moved.size(), verdict.size});
  // The blocks that go must not be the file's last.
  const bool keeps_any = verdict.offset != 0 || !moved.empty() || size_of(file) > verdict.size;
  const size_t block =
      exclude_others(file, is_given(file) ? 0ms : 20ms) || !keeps_any ? 0 : collapsible_size(path);
  if (block == 0) return 0;

  const size_t own = verdict.size - verdict.offset - moved.size();
  const size_t padding = align_up(own + kPaddingStart.size() + kMarkSize, block) - own;
  const long place = append_padding(file, padding, verdict.doomed);
  if (os::failed(place)) return place;
  if (std::cmp_less(place, verdict.size)) return -ESTALE;
  const size_t begin = align_down(std::max<size_t>(verdict.offset, 1) - 1, block);
  const size_t others = moved.size();
  long result = add_bytes(file.number(), {begin, verdict.offset}, moved);
  std::rotate(moved.begin(), moved.begin() + others, moved.end());
  if (result == 0) result = add_bytes(file.number(), {verdict.size, static_cast<size_t>(place)}, moved);
  verdict.kind = Verdict::kCollapse;
  verdict.offset = begin;
  verdict.size = place + padding;
  return result;
}

long splice(const Opened& file, const Verdict& verdict, std::string_view moved) {
  return verdict.kind == Verdict::kCollapse ? move_up_and_collapse(file, verdict, moved)
                                            : move_down_and_cut(file, verdict, moved);
}

}  // namespace nv::resume

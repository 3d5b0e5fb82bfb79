#include "process/memory/stack_clearing.h"

#include <algorithm>
#include <array>
#include <optional>

#include "process/life/thread.h"
#include "process/memory/change.h"
#include "process/threads.h"

namespace nv::process {
namespace {

constexpr size_t kFewThreads = 64;
constexpr size_t kWaitingPagesPerThread = 64;

struct Overwritten {
  std::array<ByteRange, 4 * kMaxThreads> ranges;
  size_t count;
  size_t pages;

  void clear() { count = pages = 0; }
};
NV_SHARED_STATE(Overwritten, overwritten, /*fork=*/&Overwritten::clear, /*resume=*/os::kKept);

void punch_unmapped(ByteRange range) {
  for (const Mapping& entry : mappings.overlapping(range)) {
    if (entry.backing != Backing::kMemfd) continue;
    if (entry.range.begin > range.begin) memfd->zero({range.begin, entry.range.begin});
    range.begin = std::min(entry.range.end, range.end);
  }
  memfd->zero(range);
}

void punch_overwritten() {
  const std::span ranges(overwritten.ranges.data(), overwritten.count);
  std::ranges::sort(ranges, {}, &ByteRange::begin);
  ByteRange run;
  for (const ByteRange& range : ranges) {
    if (range.begin > run.end) punch_unmapped(std::exchange(run, range));
    run.end = std::max(run.end, range.end);
  }
  punch_unmapped(run);
  overwritten.clear();
}

// Returns how many pages there were, unless that is more than `most`.
std::optional<size_t> overwrite_pages(ByteRange range, size_t most) {
  for (size_t count = 0; count <= most; ++count) {
    range = memfd->from_next_data(range);
    if (range.empty()) return count;
    if (memfd->write_zeros(ByteRange::sized(range.begin, kPageSize)) != 0) break;
    range.begin += kPageSize;
  }
  return std::nullopt;
}

}  // namespace

long clear_stack(ByteRange range) {
  const size_t threads = live_threads;
  if (overwritten.count != 0 &&
      (threads <= kFewThreads || overwritten.pages > threads * kWaitingPagesPerThread ||
       overwritten.count == overwritten.ranges.size()))
    punch_overwritten();
  const std::optional<size_t> pages =
      threads > kFewThreads ? overwrite_pages(range, threads / 4) : std::nullopt;
  if (!pages) return memfd->zero(range);
  if (*pages != 0) overwritten.ranges[overwritten.count++] = range;
  overwritten.pages += *pages;
  return 0;
}

}  // namespace nv::process

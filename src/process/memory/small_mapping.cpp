#include "process/memory/small_mapping.h"

#include "process/memory/change.h"
#include "process/observer.h"

namespace nv::process {
namespace {

// Its address plus its number of pages, or 0. It may have been unmapped since, and moving whatever lies there
// now does no harm.
NV_SHARED_STATE(std::atomic<Address>, waiting_mapping, /*fork=*/os::kReset, /*resume=*/os::kKept);
static_assert(kLargestSmallMapping / kPageSize < kPageSize);
NV_SHARED_STATE(std::atomic<size_t>, small_bytes, /*fork=*/os::kReset, /*resume=*/os::kKept);

}  // namespace

bool take_as_small(size_t size) {
  return size <= kLargestSmallMapping &&
         (!observers.any(&Observer::snapshots_process) || (small_bytes += size) <= kLargestSmallMapping);
}

bool put_off_moving(ByteRange range) {
  Address none = 0;
  return waiting_mapping.compare_exchange_strong(none, range.begin + range.size() / kPageSize);
}

// It is forgotten only afterwards, so that no other thread's call can overtake the move.
void move_small_mapping() {
  Address waiting = waiting_mapping;
  if (waiting == 0) return;
  move_into_memfd(ByteRange::sized(align_down(waiting, kPageSize), waiting % kPageSize * kPageSize));
  waiting_mapping.compare_exchange_strong(waiting, 0);
}

}  // namespace nv::process

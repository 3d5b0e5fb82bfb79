#include "commit/gaps.h"

#include <algorithm>
#include <atomic>

#include "os/atomic.h"
#include "os/state.h"

namespace nv::commit {
namespace {

struct Gaps {
  std::atomic<Duration> open_since{};
  std::atomic<Duration> longest{};
};
NV_SHARED_STATE(Gaps, gaps, /*fork=*/os::kKept, /*resume=*/&start_gap);

}  // namespace

void start_gap() { gaps.open_since = os::now(); }

void extend_gap() { os::raise_to(gaps.longest, longest_gap()); }

void end_gap(Duration snapshot_time) {
  extend_gap();
  os::raise_to(gaps.open_since, snapshot_time);
}

Duration longest_gap() { return std::max(gaps.longest.load(), os::now() - gaps.open_since.load()); }

}  // namespace nv::commit

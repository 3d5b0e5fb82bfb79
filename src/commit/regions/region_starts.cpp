// Telling what an open region has written from what its thread wrote before it. An exit needs that, since a
// program may take a lock only to keep its other threads still, and exit with it.
//
// In a program with names, the policy takes a look as the region starts, which changes nothing about what
// commits together. Looking at every region would double the cost of each or worse, so a thread has a budget,
// and a reserve for regions that start at a new place.
#include "commit/regions/regions.h"
#include "commit/state.h"
#include "os/time_budget.h"

namespace nv::commit {
namespace {

// Each of the two budgets may take this much of a thread's time at once.
constexpr Duration kLookingAdvance = 10ms;
// A program may start threads all the time.
constexpr Duration kNewThreadsAdvance = 200us;
constexpr Duration kDearestLook = 100ms;
// What follows a look costs more than the look itself: faults, or a second digest.
constexpr int kCostFactor = 4;
constexpr int kSiteBits = 8;

// Reading the clock would cost as much as a lock, so a thread that has run out waits for the flusher's next
// tick.
struct LookingClock {
  std::atomic<uint32_t> ticks{1};
};
NV_SHARED_STATE(LookingClock, looking_clock, /*fork=*/os::kKept, /*resume=*/os::kKept);

struct Looking {
  os::TimeBudget budget;
  os::TimeBudget reserve;   // For the locks that are likeliest to be its last.
  uint32_t ran_out_at = 0;  // A tick.
  bool has_joined = false;
  std::array<Address, size_t{1} << kSiteBits> sites{};  // From which it has started regions.
};
NV_THREAD_STATE(Looking, looking, /*fork=*/os::kKept, /*resume=*/os::kKept);

// A wrapper takes every lock from one instruction, but seldom at one depth of the stack.
bool is_new_site(const void* caller) {
  const Address site = address_of(caller) ^ address_of(__builtin_frame_address(0)) << 16;
  return std::exchange(looking.sites[site * 0x9e3779b97f4a7c15 >> (64 - kSiteBits)], site) != site;
}

// `read_time` is the clock on which the look's cost is measured.
void take_look(os::TimeBudget& budget, Duration (*read_time)()) {
  process::in_runtime([&] {
    const Duration start = read_time();
    const Duration later = page_policy->look_at_region_start();
    budget.spend(os::rough_now(), std::min(later + kCostFactor * (read_time() - start), kDearestLook));
  });
}

}  // namespace

void note_region_start(const void* caller) {
  if (!options.has_names || !page_policy->region_started()) return;
  if (self.busy != 0 || self.in_gate || self.bypass) return;
  // The lock before an exit tends to follow a join, or to be taken where no other has been.
  const bool follows_join = std::exchange(looking.has_joined, false);
  const bool may_be_last = is_new_site(caller) || follows_join;
  const uint32_t tick = looking_clock.ticks.load(std::memory_order_relaxed);
  if (!may_be_last && looking.ran_out_at == tick) return;
  const Duration now = os::rough_now();
  if (looking.budget.allows(now, kLookingAdvance)) return take_look(looking.budget, os::rough_now);
  looking.ran_out_at = tick;
  // A look during which the thread is preempted seems dear. So the reserve is apart, and counts CPU time.
  if (may_be_last && looking.reserve.allows(now, kLookingAdvance))
    take_look(looking.reserve, [] { return os::read_clock(CLOCK_THREAD_CPUTIME_ID); });
}

void note_join() { looking.has_joined = true; }

void renew_looks() {
  if (options.has_names) ++looking_clock.ticks;
}

void start_looking() {
  looking = {};
  looking.budget.spend(os::rough_now(), kLookingAdvance - kNewThreadsAdvance);
}

}  // namespace nv::commit

#include "commit/private/region_starts.h"

#include "commit/private/private_pages.h"
#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/shared/shared_pages.h"
#include "commit/shared/writers.h"
#include "os/time_budget.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

// Looking may take this much of a thread's time at once, and twice as much for the locks that
// are likeliest to be its last.
constexpr Duration kLookingAdvance = 10ms;
// A program may start threads all the time.
constexpr Duration kNewThreadsAdvance = 200us;
constexpr Duration kDearestLook = 100ms;
// What follows a look costs more than the look itself: faults, or a second digest.
constexpr int kCostFactor = 4;
constexpr Duration kCostOfReopening = 20us;
constexpr int kSiteBits = 8;

// Reading the clock would cost as much as a lock, so a thread that has run out waits for the flusher's next
// tick.
constinit std::atomic<uint32_t> flushers_ticks{1};

struct Looking {
  os::TimeBudget budget;
  uint32_t ran_out_at = 0;  // A tick.
  bool has_joined = false;
  std::array<Address, size_t{1} << kSiteBits> sites{};  // From which it has started regions.
};
NV_PER_THREAD Looking looking;

// With private pages: what the thread had not finished when its region started.
enum class Earlier : uint8_t { kNothing, kWrites, kUnknown };
NV_PER_THREAD Earlier earlier = Earlier::kNothing;
// The weight of those writes, less that of all that has been published since.
NV_PER_THREAD uint64_t balance = 0;

// A wrapper takes every lock from one instruction, but seldom at one depth of the stack.
bool is_new_site(const void* caller) {
  const Address site = address_of(caller) ^ address_of(__builtin_frame_address(0)) << 16;
  return std::exchange(looking.sites[site * 0x9e3779b97f4a7c15 >> (64 - kSiteBits)], site) != site;
}

// The lock before an exit tends to follow a join, or to be taken where no other has been.
bool can_afford_look(const void* caller) {
  const bool follows_join = std::exchange(looking.has_joined, false);
  const bool may_be_last = is_new_site(caller) || follows_join;
  const uint32_t tick = flushers_ticks.load(std::memory_order_relaxed);
  if (!may_be_last && looking.ran_out_at == tick) return false;
  if (looking.budget.allows(os::rough_now(), may_be_last ? 2 * kLookingAdvance : kLookingAdvance))
    return true;
  looking.ran_out_at = tick;
  return false;
}

// Adding these up gives a digest in which order does not matter.
uint64_t weigh(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
  uint64_t weight = 0;
  store::for_each_bit(lines, [&](size_t line) {
    std::array<uint64_t, store::kWordsPerLine + 3> change{};
    store::for_each_word(masks[line], [&](size_t word, uint64_t mask) {
      change[word] = page[line * store::kWordsPerLine + word] & mask;
    });
    std::ranges::copy(std::array<uint64_t, 3>{index, line, masks[line]}, &change[store::kWordsPerLine]);
    weight += store::checksum(std::as_bytes(std::span(change)));
    // The thread's stack may be open to threads that may not see the page.
    explicit_bzero(&change, sizeof change);
  });
  return weight;
}

void look() {
  const Duration start = os::rough_now();
  Duration cost{};
  if (policy == Policy::kShared) {
    cost = kCostOfReopening * static_cast<int>(close_shared_view());
    note_view_closed();
  } else {
    balance = weigh_unpublished(weigh);
    is_weighing_changes = balance != 0 || publisher.has_unfinished_changes();
    earlier = is_weighing_changes ? Earlier::kWrites : Earlier::kNothing;
  }
  cost += kCostFactor * (os::rough_now() - start);
  looking.budget.spend(start, std::min(cost, kDearestLook));
}

}  // namespace

NV_PER_THREAD bool is_weighing_changes = false;

void note_region_start(const void* caller) {
  if (!options.has_names) return;
  if (policy == Policy::kPrivate) {
    forget_region_start();
    held->may_have_written.store(false, std::memory_order_relaxed);
    if (!has_releases()) return;
    earlier = Earlier::kUnknown;
  } else if (policy == Policy::kNone || !is_protecting() || !holds_up_snapshot(*self.thread)) {
    held->may_have_written.store(false, std::memory_order_relaxed);
    return;
  }
  if (self.busy == 0 && !self.in_gate && !self.bypass && can_afford_look(caller)) process::in_runtime(look);
}

void note_join() { looking.has_joined = true; }

void renew_looks() {
  if (options.has_names) ++flushers_ticks;
}

void weigh_published(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
  balance -= weigh(index, page, lines, masks);
}

void forget_region_start() {
  earlier = Earlier::kNothing;
  is_weighing_changes = false;
}

bool is_region_empty() {
  if (policy != Policy::kPrivate) return policy == Policy::kShared && !holds_up_snapshot(*self.thread);
  const uint64_t unpublished = weigh_unpublished(weigh);
  if (earlier == Earlier::kWrites) return unpublished == balance;
  return unpublished == 0 && !publisher.has_unfinished_changes();
}

bool may_hold_earlier_writes() { return earlier != Earlier::kNothing; }

void reset_region_starts() {
  forget_region_start();
  looking = {};
  looking.budget.spend(os::rough_now(), kLookingAdvance - kNewThreadsAdvance);
}

}  // namespace nv::commit

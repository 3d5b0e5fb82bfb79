#include "commit/region_starts.h"

#include "commit/private_pages.h"
#include "commit/publisher.h"
#include "commit/regions.h"
#include "commit/shared_pages.h"
#include "commit/writers.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

// Reading the clock would cost more than most looks. A millisecond need only be roughly right.
using Cycles = int64_t;
constexpr Cycles kMillisecond = 3'000'000;

// Looking may take one part in this many of a thread's time, and this much at once.
constexpr int kShare = 100;
constexpr Cycles kLargestCredit = 10 * kMillisecond;
// A program may start threads all the time.
constexpr Cycles kNewThreadsCredit = kMillisecond / 5;
constexpr Cycles kLargestDebt = 100 * kMillisecond;
// What follows a look costs more than the look itself: faults, or a second digest.
constexpr int kCostFactor = 4;
constexpr Cycles kCostOfReopening = kMillisecond / 50;

struct Budget {
  Cycles credit = kLargestCredit;
  Cycles credited_at = 0;
  bool has_joined = false;
};
NV_PER_THREAD Budget budget;

// With private pages: what the thread had not finished when its region started.
enum class Earlier : uint8_t { kNothing, kWrites, kUnknown };
NV_PER_THREAD Earlier earlier = Earlier::kNothing;
// The weight of those writes, less that of all that has been published since.
NV_PER_THREAD uint64_t balance = 0;

Cycles now() { return static_cast<Cycles>(os::cycles()); }

// A lock that follows a join is the likeliest to be the last, so it may overdraw.
bool can_afford_look() {
  if (!held->is_look_due.load(std::memory_order_relaxed)) return budget.credit > 0;
  held->is_look_due.store(false, std::memory_order_relaxed);
  const Cycles time = now();
  const Cycles earned = std::max<Cycles>(time - std::exchange(budget.credited_at, time), 0) / kShare;
  budget.credit = std::min(budget.credit + earned, kLargestCredit);
  return budget.credit > (std::exchange(budget.has_joined, false) ? -kLargestCredit : 0);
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
  const Cycles start = now();
  Cycles cost = 0;
  if (policy == Policy::kShared) {
    cost = kCostOfReopening * static_cast<Cycles>(close_shared_view());
    note_view_closed();
  } else {
    balance = weigh_unpublished(weigh);
    is_weighing_changes = balance != 0 || publisher.has_unfinished_changes();
    earlier = is_weighing_changes ? Earlier::kWrites : Earlier::kNothing;
  }
  cost += kCostFactor * std::max<Cycles>(now() - start, 0);
  budget.credit = std::max(budget.credit - cost, -kLargestDebt);
}

}  // namespace

NV_PER_THREAD bool is_weighing_changes = false;

void note_region_start() {
  if (!options.has_names) return;
  const bool can_look = can_afford_look() && self.busy == 0 && !self.in_gate && !self.bypass;
  if (policy == Policy::kPrivate) {
    forget_region_start();
    if (!has_releases()) return;
    earlier = Earlier::kUnknown;
  } else if (policy == Policy::kNone || !is_protecting() || !holds_up_snapshot(*self.thread)) {
    return;
  }
  if (can_look) process::in_runtime(look);
}

void note_join() {
  if (!options.has_names) return;
  budget.has_joined = true;
  held->is_look_due.store(true, std::memory_order_relaxed);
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
  budget = {kNewThreadsCredit, now()};
}

}  // namespace nv::commit

#include "commit/shared/writers.h"

#include "commit/files/loans.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "commit/shared/shared_pages.h"

namespace nv::commit {
namespace {

// An epoch lasts from one snapshot to the next.
using Epoch = uint64_t;

constexpr uint64_t kNoRegion = UINT64_MAX;

// A thread's first write in the latest epoch in which it has written.
struct FirstWrite {
  std::atomic<Epoch> epoch;
  std::atomic<uint64_t> region;  // How many the thread had ended before it.
  std::atomic<bool>
      is_closed;  // It has written nothing since it protected its view at the start of a region.
};

constinit std::atomic<Epoch> current{1};
constinit std::atomic<Epoch> durable{0};
constinit std::atomic<Epoch> bequeathed{0};
constinit FirstWrite first_writes[process::kMaxThreads] = {};
// A new process gets this from its creator, along with the view.
NV_PER_THREAD Epoch last_written = 0;

bool has_written(const process::Thread& thread) {
  return first_writes[thread.index()].epoch == current || !is_protecting();
}

void publish_first_write() {
  FirstWrite& first = first_writes[self.index];
  first.region = in_region() ? self.thread->counters[Counter::kRegions] : kNoRegion;
  first.epoch = last_written;
}

}  // namespace

void note_write() {
  first_writes[self.index].is_closed.store(false, std::memory_order_release);
  if (options.has_names) held->may_have_written.store(true, std::memory_order_relaxed);
  if (last_written == current) return;
  last_written = current;
  publish_first_write();
}

void note_view_closed() { first_writes[self.index].is_closed = true; }

void inherit_writes() {
  first_writes[self.index].is_closed = false;
  publish_first_write();
}

void bequeath_writes() {
  if (last_written == current) bequeathed = last_written;
}

void end_epoch() { ++current; }

void note_epochs_durable() { durable = current - 1; }

bool has_undurable_writes() { return last_written > durable || !is_protecting(); }

bool holds_up_snapshot(const process::Thread& thread) {
  const bool is_closed = first_writes[thread.index()].is_closed && is_protecting();
  return is_in_region(thread) && has_written(thread) && !is_closed;
}

bool is_snapshot_held_up() {
  // In this order, since a thread abandons its update before it leaves its region.
  return std::ranges::any_of(process::all_threads(), holds_up_snapshot) || has_abandoned_update();
}

bool has_open_region_written(const process::Thread& thread) {
  const FirstWrite& first = first_writes[thread.index()];
  return is_in_region(thread) && first.epoch == current && first.region == thread.counters[Counter::kRegions];
}

bool may_have_finished_writes() {
  const auto has_finished_some = [](const process::Thread& thread) {
    return thread.live() && has_written(thread) && !has_open_region_written(thread);
  };
  return !is_protecting() || bequeathed == current || count_borrowers_chunks() != 0 ||
         std::ranges::any_of(process::all_threads(), has_finished_some);
}

void reset_writers() {
  end_epoch();
  note_epochs_durable();
}

}  // namespace nv::commit

// Which threads have written persistent memory since the last snapshot.
//
// A snapshot protects every view again, so a thread's first write after one is always noticed. A region whose
// thread has not written since need not hold up the next.
#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "commit/shared/shared_pages.h"

namespace nv::commit {
namespace {

using process::Thread;

// An epoch lasts from one snapshot to the next. The table starts as zeros, so the first is 1.
using Epoch = uint64_t;

constexpr uint64_t kNoRegion = UINT64_MAX;
constexpr Duration kCostOfReopening = 20us;

// A thread's first write in the latest epoch in which it has written.
struct FirstWrite {
  std::atomic<Epoch> epoch;
  std::atomic<uint64_t> region;  // How many the thread had ended before it.
  // It has written nothing since it protected its view at the start of a region.
  std::atomic<bool> is_closed;
};

struct Writers {
  std::atomic<Epoch> ended{0};
  std::atomic<Epoch> durable{0};
  // The latest in which a thread wrote that has gone since.
  std::atomic<Epoch> left_behind{0};
  std::array<FirstWrite, process::kMaxThreads> first_writes{};

  Epoch current() const { return ended + 1; }
  void start_afresh() { durable = ++ended; }
};
NV_SHARED_STATE(Writers, writers, /*fork=*/&Writers::start_afresh, /*resume=*/os::kKept);

// A new process gets this from its creator, along with the view.
struct Writer {
  Epoch last_written = 0;
};
NV_THREAD_STATE(Writer, writer, /*fork=*/os::kKept, /*resume=*/os::kKept);

FirstWrite& first_write_of(const Thread& thread) { return writers.first_writes[thread.index()]; }
FirstWrite& own_first_write() { return writers.first_writes[self.index]; }

bool has_written(const Thread& thread) {
  return first_write_of(thread).epoch == writers.current() || !is_protecting();
}

void publish_first_write() {
  FirstWrite& first = own_first_write();
  first.region = in_region() ? self.thread->counters[Counter::kRegions] : kNoRegion;
  first.epoch = writer.last_written;
}

bool holds_up_snapshot(const Thread& thread) {
  const bool is_closed = first_write_of(thread).is_closed && is_protecting();
  return is_in_region(thread) && has_written(thread) && !is_closed;
}

// Whether its open region is known to have written: it made the thread's first write since the last snapshot.
bool has_open_region_written(const Thread& thread) {
  const FirstWrite& first = first_write_of(thread);
  return is_in_region(thread) && first.epoch == writers.current() &&
         first.region == thread.counters[Counter::kRegions];
}

// False if all that came after the last snapshot was written by regions that are still open.
bool may_have_finished_writes() {
  const auto has_finished_some = [](const Thread& thread) {
    return thread.live() && has_written(thread) && !has_open_region_written(thread);
  };
  return !is_protecting() || writers.left_behind == writers.current() || count_outside_chunks() != 0 ||
         std::ranges::any_of(process::all_threads(), has_finished_some);
}

}  // namespace

void note_write() {
  own_first_write().is_closed.store(false, std::memory_order_release);
  if (options.has_names) held->may_have_written.store(true, std::memory_order_relaxed);
  if (writer.last_written == writers.current()) return;
  writer.last_written = writers.current();
  publish_first_write();
}

void end_epoch() { ++writers.ended; }

void note_epochs_durable() { writers.durable = writers.ended.load(); }

bool is_snapshot_held_up() {
  // In this order, since a thread abandons its update before it leaves its region.
  return std::ranges::any_of(process::all_threads(), holds_up_snapshot) || has_abandoned_update();
}

// A new thread may write wherever its creator could.
void SharedPolicy::thread_started(bool /*reused*/) const {
  own_first_write().is_closed = false;
  publish_first_write();
}

// The thread's writes stay, and its slot may go to another.
void SharedPolicy::thread_ended() const {
  if (writer.last_written == writers.current()) writers.left_behind = writer.last_written;
}

bool SharedPolicy::finish_release() const {
  return !syncs_at_unlock() || (writer.last_written <= writers.durable && is_protecting());
}

bool SharedPolicy::region_started() const {
  return (is_protecting() && holds_up_snapshot(*self.thread)) || PagePolicy::region_started();
}

// Protects the view again, so that the region's first write faults.
Duration SharedPolicy::look_at_region_start() const {
  const size_t openings = close_shared_view();
  own_first_write().is_closed = true;
  return kCostOfReopening * static_cast<int>(openings);
}

bool SharedPolicy::is_region_empty() const { return !holds_up_snapshot(*self.thread); }

// No snapshot is taken until the repairing region has ended.
void SharedPolicy::join_abandoned_region(bool /*is_last_repair*/) const { note_write(); }

bool SharedPolicy::awaits(const Thread& thread) const { return holds_up_snapshot(thread); }

bool SharedPolicy::awaits_repair() const { return has_abandoned_update(); }

bool SharedPolicy::is_in_the_way(const Thread& thread) const {
  return holds_up_snapshot(thread) && may_have_finished_writes();
}

// The caller's own region spoils every snapshot.
bool SharedPolicy::is_waiting_hopeless() const { return holds_up_snapshot(*self.thread); }

}  // namespace nv::commit

// Taking a region's bytes back, in memory that other threads are writing too.
#include "commit/regions/undo_log.h"
#include "commit/tracked/dense_pages.h"
#include "commit/tracked/ordering.h"
#include "commit/tracked/records.h"
#include "commit/tracked/tracked_policy.h"
#include "commit/working_copy.h"
#include "os/atomic.h"

namespace nv::commit {
namespace {

// Whole words go back whole, for a thread that is reading them.
void write_old_bytes(const store::Change& change, Page& page) {
  store::for_each_word(change, [&](size_t word, uint64_t value, uint64_t mask) {
    const std::atomic_ref target(page[word]);
    if (mask == ~uint64_t{0}) return target.store(value, std::memory_order_relaxed);
    target.fetch_xor((target.load() ^ value) & mask);
  });
}

void show_savepoints() {
  if (self.index >= tracked_writers.used) os::raise_to(tracked_writers.used, size_t{self.index} + 1);
  tracked_writers.all[self.index].has_savepoint.store(undo_log.has_savepoint(), std::memory_order_relaxed);
}

}  // namespace

// No page stays open, since another thread may have it open too.
void TrackedPolicy::push_savepoint() const {
  if (!dense_pages.empty()) spill();
  ReleasePolicy::push_savepoint();
  show_savepoints();
}

void TrackedPolicy::pop_savepoint() const {
  ReleasePolicy::pop_savepoint();
  show_savepoints();
}

void TrackedPolicy::drop_savepoints() const {
  ReleasePolicy::drop_savepoints();
  show_savepoints();
}

// Another thread may have logged these bytes with its own, so the log must hear of the undoing in any case.
void TrackedPolicy::give_up_unpublished() const { spill(); }

void TrackedPolicy::undo(std::span<const store::Change*> old_bytes) const {
  for (size_t done = 0; done < old_bytes.size();) {
    constexpr size_t kChangesAtOnce = 64;
    // Mapping a segment may take the log's lock.
    const std::span some = old_bytes.subspan(done, std::min(kChangesAtOnce, old_bytes.size() - done));
    for (const store::Change* change : some) static_cast<void>(working_page(change->page));
    const LogGuard guard;
    records.begin(false);
    for (const store::Change* change : some) {
      write_old_bytes(*change, working_page(change->page));
      records.add(*change);
    }
    records.flush(kNoKey, Then::kStaysOpen);
    done += some.size();
  }
  records.wait_for_medium();
}

bool TrackedPolicy::has_shared_words() const {
  const Writer& writer = tracked_writers.all[self.index];
  if (!writer.watches_words) return false;
  const LogGuard guard;
  bool is_shared = writer.has_shared_words;
  for_each_foreign_line([&](process::ThreadIndex /*thread*/, const NotedBytes& bytes) {
    is_shared |= is_among_words(self.index, bytes);
  });
  return is_shared;
}

}  // namespace nv::commit

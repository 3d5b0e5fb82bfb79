#include "features/spaces/attachments.h"

#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "os/atomic.h"
#include "os/random.h"
#include "process/safepoint.h"

namespace nv::spaces {
namespace {

using process::self;

// Where a pool lies, from the attach that finds it detached to the detach that leaves it so.
struct Window {
  Pool* pool;
  ByteRange range;
};

constexpr size_t kMostAttached = 4096;
static_assert(kMostAttached < commit::kMostShown);

// Guarded by `pools.lock`.
struct Attachments {
  std::array<Window, kMostAttached> open;
  size_t open_count;
  std::array<Window, 1024> closed;  // For reports.
  size_t closed_count;
  // Counts the times that guests have lost something.
  std::atomic<uint64_t> losses;
  std::atomic<uint64_t> losses_settled;
  // For each thread that is a guest, one more than the count that it has seen; else 0.
  std::atomic<uint64_t> guests_seen[process::kMaxThreads];
  // Those of the thread that last forked.
  std::array<Holding, kMostAttached> saved;
  size_t saved_count;

  std::span<Window> open_windows() { return std::span(open).first(open_count); }
};
// An heir puts them right when it wakes; see inherit_holds().
NV_SHARED_STATE(Attachments, attachments, /*fork=*/os::kKept, /*resume=*/os::kKept);

Holding* find_holding(const Pool& pool) {
  Holding* found = std::ranges::find(own_pools.holdings, &pool, &Holding::pool);
  return found != own_pools.holdings.end() ? found : nullptr;
}

void remove_holding(Holding& holding) {
  holding = own_pools.holdings.back();
  own_pools.holdings.pop_back();
}

Window* find_open_window(ByteRange range) {
  const std::span windows = attachments.open_windows();
  const auto found =
      std::ranges::find_if(windows, [&](const Window& each) { return each.range.overlaps(range); });
  return found != windows.end() ? &*found : nullptr;
}

long open_window(Pool& pool) {
  if (attachments.open_count == attachments.open.size()) return -EMFILE;
  const size_t alignment = commit::segment_alignment(pool.total_size());
  const size_t size = align_up(pool.total_size(), alignment);
  for (int attempt = 0; attempt < 1024; ++attempt) {
    const ByteRange range = os::random_place(zone_for_attaching(), size, alignment);
    if (range.overlaps(ByteRange::sized(pool.last_address, size)) || find_open_window(range) != nullptr)
      continue;
    attachments.open[attachments.open_count++] = {&pool, range};
    pools.places[pool.segment()].store(range.begin - kVoidZone.begin, std::memory_order_relaxed);
    pool.address = pool.last_address = range.begin;
    begin_exposure(pool.exposure);
    return 0;
  }
  return -ENOMEM;
}

void close_window(Pool& pool) {
  Window& window = *find_open_window(ByteRange::sized(pool.address, 1));
  attachments.closed[attachments.closed_count++ % attachments.closed.size()] =
      std::exchange(window, attachments.open[attachments.open_count - 1]);
  --attachments.open_count;
  pools.places[pool.segment()].store(0, std::memory_order_relaxed);
  pool.address = 0;
  end_exposure(pool.exposure);
}

// Interrupts those that have not, sleepers too, since the kernel may be using their buffers.
bool have_guests_followed(uint64_t count) {
  bool all = true;
  for (process::Thread& thread : process::all_threads()) {
    const uint64_t seen = attachments.guests_seen[thread.index()];
    if (seen == 0 || seen > count || &thread == self.thread) continue;
    process::interrupt(thread);
    all = false;
  }
  return all;
}

// The thread keeps `depth` of its attachments. Returns whether guests must hear of it.
bool reduce(Holding& holding, uint32_t depth) {
  Pool& pool = *holding.pool;
  const bool was_holder = std::exchange(holding.depth, depth) != 0;
  const bool stops_writing = holding.write_depth > depth;
  if (stops_writing) holding.write_depth = 0;
  if (depth != 0 && !stops_writing) return false;
  if (depth != 0) {
    commit::show_segment(pool.segment(), pool.address, false);
  } else {
    pool.has_key.store(commit::hide_segment(pool.segment(), was_holder), std::memory_order_relaxed);
    remove_holding(holding);
  }
  const os::Locked locked(pools.lock);
  if (!was_holder) {
    --pool.guests;
    return false;
  }
  const bool was_last_writer = stops_writing && --pool.writers == 0;
  if (depth == 0 && --pool.holders == 0) close_window(pool);
  if (pool.guests == 0 || (!was_last_writer && pool.holders != 0)) return false;
  ++attachments.losses;
  ++process::world_changes;
  return true;
}

// A guest may still show one pool where the next would lie, so no window opens until all have followed.
long begin_holding(Pool& pool) {
  await_end_of_overdue_window(pool);
  commit::acquire(pool.key_of_making());
  for (;; await_guests()) {
    const os::Locked locked(pools.lock);
    if (pool.opens == 0) return -EINVAL;
    if (pool.holders == 0 && attachments.losses_settled != attachments.losses) continue;
    if (const long result = pool.holders == 0 ? open_window(pool) : 0; result != 0) return result;
    ++pool.holders;
    if (find_holding(pool) != nullptr) {
      --pool.guests;
    } else {
      own_pools.holdings.push_back({&pool, 0, 0});
    }
    return 0;
  }
}

// The thread comes to have that many attachments.
long raise(Pool& pool, uint32_t depth, uint32_t write_depth) {
  const bool is_new = hold_on(pool) == Hold::kNone;
  if (const long result = is_new ? begin_holding(pool) : 0; result != 0) return result;
  Holding& holding = *find_holding(pool);
  holding.depth = depth;
  const bool starts_writing = holding.write_depth == 0 && write_depth != 0;
  if (starts_writing) {
    holding.write_depth = write_depth;
    const os::Locked locked(pools.lock);
    ++pool.writers;
  }
  if ((!is_new && !starts_writing) ||
      commit::show_segment(pool.segment(), pool.address, holding.write_depth != 0))
    return 0;
  if (reduce(holding, 0)) await_guests();
  return -ENOMEM;
}

}  // namespace

long attach(Pool& pool, bool writes) {
  if (is_gone(pool)) return -ESTALE;
  const Holding* holding = find_holding(pool);
  const uint32_t depth = (holding != nullptr ? holding->depth : 0) + 1;
  return depth != 0 ? raise(pool, depth, writes ? depth : 0) : -EMFILE;
}

long detach(Pool& pool) {
  if (hold_on(pool) == Hold::kNone) return -EINVAL;
  Holding& holding = *find_holding(pool);
  if (reduce(holding, holding.depth - 1)) await_guests();
  return 0;
}

long reach_safepoint(Pool& pool) {
  if (hold_on(pool) == Hold::kNone) return -EINVAL;
  if (!is_overdue(pool.exposure)) return 0;
  const Holding before = *find_holding(pool);
  const Address address = pool.address;
  // Nobody must close it meanwhile.
  const auto add_opens = [&](int count) {
    const os::Locked locked(pools.lock);
    pool.opens += count;
  };
  add_opens(1);
  if (reduce(*find_holding(pool), 0)) await_guests();
  const long result = raise(pool, before.depth, before.write_depth);
  add_opens(-1);
  return result != 0 ? result : pool.address != address ? 1 : 0;
}

// Another thread may be waiting for this one in the same way, and this one follows between the spells.
void await_guests() {
  const uint64_t count = attachments.losses;
  follow_pools();
  while (!have_guests_followed(count)) {
    const process::Blocked blocked;
    process::progress.wait_until([&] { return have_guests_followed(count); }, 1ms);
  }
  os::raise_to(attachments.losses_settled, count);
}

Hold hold_on(const Pool& pool) {
  const Holding* holding = find_holding(pool);
  return holding == nullptr || holding->depth == 0 ? Hold::kNone
         : holding->write_depth != 0               ? Hold::kWrite
                                                   : Hold::kRead;
}

Pool* pool_attached_at(Address address) {
  const os::Locked locked(pools.lock);
  const Window* window = find_open_window({address, address + 1});
  return window != nullptr ? window->pool : nullptr;
}

void admit_guest(Address address) {
  Window window{};
  bool is_writable = false;
  {
    const os::Locked locked(pools.lock);
    const Window* found = find_open_window({address, address + 1});
    if (found == nullptr || pools.is_forked || hold_on(*found->pool) != Hold::kNone) return;
    window = *found;
    is_writable = window.pool->writers != 0;
    if (attachments.guests_seen[self.index] == 0)
      attachments.guests_seen[self.index] = attachments.losses + 1;
    if (find_holding(*window.pool) == nullptr) {
      own_pools.holdings.push_back({window.pool, 0, 0});
      ++window.pool->guests;
    }
  }
  commit::acquire(window.pool->key_of_making());
  if (!commit::show_segment(window.pool->segment(), window.range.begin, is_writable))
    os::fatal("there is no room to map the pool \"", &window.pool->name[0], "\" in another thread");
}

void explain_pool_fault(Address address, process::Access access, os::Text& line) {
  const os::Locked locked(pools.lock);
  if (const Window* window = find_open_window({address, address + 1})) {
    const Pool& pool = *window->pool;
    line.add(address - window->range.begin >= pool.total_size() ? ", past the end of" : ", in",
             " the pool \"", &pool.name[0], "\"");
    if (address - window->range.begin < pool.total_size())
      line.add(access == process::Access::kWrite ? ", which is attached read-only"
                                                 : ", which is never executable");
    return;
  }
  for (size_t age = 1; age <= std::min(attachments.closed_count, attachments.closed.size()); ++age) {
    const Window& window = attachments.closed[(attachments.closed_count - age) % attachments.closed.size()];
    if (!window.range.contains(address)) continue;
    line.add(", where the pool \"", &window.pool->name[0],
             "\" lay until it was detached: keep ids across a detach, and not pointers");
    return;
  }
  line.add(", where no pool is attached: was the pointer kept across a detach?");
}

// What a guest may still use comes back at its next fault.
void follow_pools() {
  const uint64_t seen = attachments.guests_seen[self.index];
  if (seen == 0 || seen > attachments.losses) return;
  for (size_t i = own_pools.holdings.size(); i-- > 0;) {
    if (own_pools.holdings[i].depth == 0) reduce(own_pools.holdings[i], 0);
  }
  attachments.guests_seen[self.index] = 0;
  process::progress.notify();
}

void save_holds() {
  std::ranges::copy(own_pools.holdings, attachments.saved.begin());
  attachments.saved_count = own_pools.holdings.size();
}

// The parent's other threads are gone, and what only they had attached is detached.
void inherit_holds() {
  for (const Window& window : attachments.open_windows())
    window.pool->holders = window.pool->writers = window.pool->guests = 0;
  std::ranges::fill(attachments.guests_seen, 0);
  attachments.losses_settled = attachments.losses.load();
  own_pools.forget_holdings();
  for (Holding holding : std::span(attachments.saved).first(attachments.saved_count)) {
    // A guest has nobody to depend on any more, and becomes a holder.
    holding.depth = std::max(holding.depth, 1U);
    own_pools.holdings.push_back(holding);
    holding.pool->holders = 1;
    holding.pool->writers = holding.write_depth != 0 ? 1 : 0;
  }
  for (size_t i = attachments.open_count; i-- > 0;) {
    if (attachments.open[i].pool->holders == 0) close_window(*attachments.open[i].pool);
  }
}

// It cannot wait here, so the next window waits in its place.
void drop_holds() {
  bool concerns_guests = false;
  while (!own_pools.holdings.empty()) concerns_guests |= reduce(own_pools.holdings.back(), 0);
  attachments.guests_seen[self.index] = 0;
  process::progress.notify();
  if (concerns_guests) have_guests_followed(attachments.losses);
}

}  // namespace nv::spaces

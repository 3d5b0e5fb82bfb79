#include "commit/regions/lock_proxies.h"

#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_access.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "commit/succession/heir.h"
#include "commit/working_copy.h"

namespace nv::commit {

struct LockProxy {
  alignas(8) std::byte state[56];
  Address object;  // Its address in its area, or the next free proxy.
  uint32_t size;   // 0 while it is free.
  int type;
};

NV_SHARED_STATE(LockProxies, proxies, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// No synchronisation object is smaller or less aligned.
constexpr size_t kGranule = 4;
// glibc keeps a once's state in its low two bits.
constexpr int kOnceDone = 2;
constexpr int kOnceMark = 4;

std::span<const LockProxy> used_proxies() { return {proxies.pool + 1, proxies.used}; }

// For each page that has had proxies, one more than the number of its page in the index.
std::atomic<uint32_t>& index_page_of(Address object) {
  return at<std::atomic<uint32_t>>(mapped_parts + kProxyDirectoryOffset)[store::page_of(object)];
}

bool has_proxies(Address object) { return index_page_of(object).load(std::memory_order_acquire) != 0; }

std::atomic<uint32_t>& number_of(Address object) {
  const size_t page = index_page_of(object).load(std::memory_order_relaxed) - 1;
  return at<std::atomic<uint32_t>>(mapped_parts + kProxyIndexOffset +
                                   page * kPageSize)[object % kPageSize / kGranule];
}

LockProxy* current_proxy(Address object, uint32_t size, int type) {
  const uint32_t number = has_proxies(object) ? number_of(object).load(std::memory_order_acquire) : 0;
  return number != 0 && proxies.pool[number].size == size && proxies.pool[number].type == type
             ? &proxies.pool[number]
             : nullptr;
}

void drop(Address object) {
  const uint32_t number = number_of(object).exchange(0);
  if (number == 0) return;
  proxies.pool[number].size = 0;
  proxies.pool[number].object = std::exchange(proxies.first_free, number);
}

LockProxy* make_proxy(Address object, const void* bytes, uint32_t size, int type) {
  LockProxy fresh{{}, object, size, type};
  std::memcpy(fresh.state, bytes, size);
  const os::Locked locked(proxies.lock);
  if (LockProxy* made = current_proxy(object, size, type)) return made;
  if (!has_proxies(object)) index_page_of(object) = ++proxies.indexed_pages;
  if ((proxies.first_free == 0 && proxies.used + 1 == proxies.capacity) ||
      proxies.indexed_pages > space.size() / kPageSize) {
    os::fatal("more than ", proxies.used.load(), " locks in persistent memory are in use");
  }
  drop(object);
  const uint32_t number = proxies.first_free != 0
                              ? std::exchange(proxies.first_free, proxies.pool[proxies.first_free].object)
                              : ++proxies.used;
  proxies.pool[number] = fresh;
  number_of(object).store(number, std::memory_order_release);
  return &proxies.pool[number];
}

}  // namespace

bool reserve_proxies(store::Error& error) {
  if (proxies.capacity != 0) return true;
  const size_t count = std::min<size_t>(space.size() / 512, size_t{1} << 28);
  const long memory = process::map_shared(0, count * sizeof(LockProxy));
  if (os::failed(memory)) return error.set(memory, "cannot reserve memory for locks (see ulimit -v)");
  proxies.pool = at<LockProxy>(memory);
  proxies.capacity = count;
  return true;
}

void* find_proxy(const void* object, uint32_t size, int type) {
  const Address address = address_of(object);
  const bool in_segment = !space.contains(address);
  LockProxy* proxy = has_view && !in_segment ? current_proxy(address, size, type) : nullptr;
  if (proxy != nullptr) return proxy->state;
  if (substitute != nullptr) return substitute->find_proxy(object, size, type);
  wake_heir();
  if (const SegmentKind* kind = in_segment ? kind_at(address) : nullptr) {
    if (void* own = kind->find_proxy(object, size, type)) return own;
  }
  process::in_runtime([&] {
    ensure_view();
    const Address place = in_segment ? place_in_area(address) : address;
    if (place != 0 && (proxy = current_proxy(place, size, type)) == nullptr)
      proxy = make_proxy(place, object, size, type);
  });
  // In a segment that is hidden, the program must fault.
  return proxy != nullptr ? proxy->state : const_cast<void*>(object);
}

const void* identity_in_segment(const void* object) {
  wake_heir();
  Key key = 0;
  process::in_runtime([&] { key = key_of_object(object); });
  return at(key);
}

bool mark_once(int* once) {
  if (!only_reads()) *once = kOnceMark;
  return !only_reads();
}

void reset_once_if_unmarked(const int* once, int* proxy) {
  const std::atomic_ref state(*proxy);
  if ((state.load() & kOnceDone) == 0 || *once != 0 || only_reads()) return;
  process::in_runtime([&] {
    const os::Locked locked(proxies.lock);
    const bool done = (state.load() & kOnceDone) != 0;
    refresh();
    if (done && *once == 0) state = 0;
  });
}

void drop_proxies(ByteRange range) {
  if (range.size() > 1 && is_any_lock_ignored())
    stop_ignoring(ByteRange::sized(key_of_object(at(range.begin)), range.size()));
  if (substitute != nullptr) return substitute->drop_proxies(range);
  const SegmentKind* kind = os::kSegmentZone.contains(range.begin) ? kind_at(range.begin) : nullptr;
  if (kind != nullptr && kind->drop_proxies(range)) return;
  // What an heir frees while it sleeps keeps its proxies, which are made again for any other object.
  if (proxies.used.load(std::memory_order_relaxed) == 0 || heir == Heir::kAsleep) return;
  ensure_view();
  if (!is_in_segment_zone(range.begin)) return drop_proxies_in_area(range & space);
  const Reached reached = reach_segment(range, Access::kRead);
  if (reached.mapping == nullptr) return;
  for_each_extent(reached.mapping->segment, reached.offsets(),
                  [](ExtentIndex extent, ByteRange part) { drop_proxies_in_area(in_area(extent, part)); });
}

void drop_proxies_in_area(ByteRange range) {
  for (Address page = align_down(range.begin, kPageSize); page < range.end; page += kPageSize) {
    if (!has_proxies(page)) continue;
    const ByteRange part = range & ByteRange::sized(page, kPageSize);
    for (Address object = part.begin; object < part.end; object += kGranule) {
      if (number_of(object).load(std::memory_order_relaxed) == 0) continue;
      const os::Locked locked(proxies.lock);
      drop(object);
    }
  }
}

void fold_proxies() {
  if (proxies.capacity == 0) return;
  for (const LockProxy& proxy : used_proxies()) {
    if (proxy.size != 0 && space.contains(proxy.object))
      std::memcpy(at(proxy.object), proxy.state, proxy.size);
  }
  os::sys(SYS_munmap, proxies.pool, proxies.capacity * sizeof(LockProxy));
  std::construct_at(&proxies);
}

void index_proxies_again() {
  proxies.indexed_pages = 0;
  for (uint32_t number = 1; number <= proxies.used; ++number) {
    const LockProxy& proxy = proxies.pool[number];
    if (proxy.size == 0) continue;
    if (!has_proxies(proxy.object)) index_page_of(proxy.object) = ++proxies.indexed_pages;
    number_of(proxy.object) = number;
  }
}

void fold_proxies_into(SegmentId segment, std::byte* copy) {
  if (proxies.capacity == 0) return;
  for (const LockProxy& proxy : used_proxies()) {
    if (proxy.size == 0 || space.contains(proxy.object)) continue;
    const Extent& extent = extent_holding(store::page_of(proxy.object));
    if (extent.segment == segment)
      std::memcpy(copy + extent.offset() + proxy.object % kExtentSize, proxy.state, proxy.size);
  }
}

}  // namespace nv::commit

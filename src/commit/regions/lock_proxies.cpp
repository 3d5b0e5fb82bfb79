#include "commit/regions/lock_proxies.h"

#include "commit/files/file_proxies.h"
#include "commit/files/file_segments.h"
#include "commit/succession/heir.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit ByteRange shadowed;

namespace {

// No synchronisation object is smaller or less aligned.
constexpr size_t kGranule = 4;
// glibc keeps a once's state in its low two bits.
constexpr int kOnceDone = 2;
constexpr int kOnceMark = 4;

struct Shadow {
  alignas(8) std::byte state[56];
  Address object;  // Its address in its area, or the next free shadow.
  uint32_t size;   // 0 while it is free.
  int type;
};

constinit os::Lock pool_lock;
// Number 0 is not used.
constinit std::span<Shadow> pool;
constinit std::atomic<uint32_t> pool_used{0};
constinit uint32_t free_shadows = 0;
constinit uint32_t indexed_pages = 0;

// For each page that has had shadows, one more than the number of its page in the index.
std::atomic<uint32_t>& index_page_of(Address object) {
  return at<std::atomic<uint32_t>>(mapped_parts + kShadowDirectoryOffset)[store::page_of(object)];
}

bool has_shadows(Address object) { return index_page_of(object).load(std::memory_order_acquire) != 0; }

std::atomic<uint32_t>& number_of(Address object) {
  const size_t page = index_page_of(object).load(std::memory_order_relaxed) - 1;
  return at<std::atomic<uint32_t>>(mapped_parts + kShadowIndexOffset +
                                   page * kPageSize)[object % kPageSize / kGranule];
}

Shadow* current_shadow(Address object, uint32_t size, int type) {
  const uint32_t number = has_shadows(object) ? number_of(object).load(std::memory_order_acquire) : 0;
  return number != 0 && pool[number].size == size && pool[number].type == type ? &pool[number] : nullptr;
}

void drop(Address object) {
  const uint32_t number = number_of(object).exchange(0);
  if (number == 0) return;
  pool[number].size = 0;
  pool[number].object = std::exchange(free_shadows, number);
}

Shadow* make_shadow(Address object, const void* bytes, uint32_t size, int type) {
  Shadow fresh{{}, object, size, type};
  std::memcpy(fresh.state, bytes, size);
  const os::Locked locked(pool_lock);
  if (Shadow* made = current_shadow(object, size, type)) return made;
  if (!has_shadows(object)) index_page_of(object) = ++indexed_pages;
  if ((free_shadows == 0 && pool_used + 1 == pool.size()) || indexed_pages > space.size() / kPageSize) {
    os::fatal("more than ", pool_used.load(), " locks in persistent memory are in use");
  }
  drop(object);
  const uint32_t number =
      free_shadows != 0 ? std::exchange(free_shadows, pool[free_shadows].object) : ++pool_used;
  pool[number] = fresh;
  number_of(object).store(number, std::memory_order_release);
  return &pool[number];
}

}  // namespace

bool reserve_shadows(store::Error& error) {
  if (!pool.empty()) return true;
  const size_t count = std::min<size_t>(space.size() / 512, size_t{1} << 28);
  const long memory = process::map_shared(0, count * sizeof(Shadow));
  if (os::failed(memory)) return error.set(memory, "cannot reserve memory for locks (see ulimit -v)");
  pool = {at<Shadow>(memory), count};
  return true;
}

void* find_shadow(const void* object, uint32_t size, int type) {
  const Address address = address_of(object);
  const bool in_vault = !space.contains(address);
  Shadow* shadow = has_view && !in_vault ? current_shadow(address, size, type) : nullptr;
  if (shadow != nullptr) return shadow->state;
  wake_heir();
  if (in_vault && file_vault_at(address) != nullptr) return find_file_shadow(object, size, type);
  process::in_runtime([&] {
    ensure_view();
    const Address place = in_vault ? place_in_area(address) : address;
    if (place != 0 && (shadow = current_shadow(place, size, type)) == nullptr)
      shadow = make_shadow(place, object, size, type);
  });
  // In a pool that is detached, the program must fault.
  return shadow != nullptr ? shadow->state : const_cast<void*>(object);
}

const void* identity_in_vault(const void* object) {
  wake_heir();
  Key key = 0;
  process::in_runtime([&] { key = key_of_object(object); });
  return at(key);
}

void mark_once(int* once) { *once = kOnceMark; }

void reset_once_if_unmarked(const int* once, int* shadow) {
  const std::atomic_ref state(*shadow);
  if ((state.load() & kOnceDone) == 0 || *once != 0) return;
  process::in_runtime([&] {
    const os::Locked locked(pool_lock);
    const bool done = (state.load() & kOnceDone) != 0;
    refresh();
    if (done && *once == 0) state = 0;
  });
}

void drop_shadows(ByteRange range) {
  if (range.size() > 1 && any_lock_ignored.load(std::memory_order_relaxed))
    stop_ignoring(ByteRange::sized(key_of_object(at(range.begin)), range.size()));
  if (kFileZone.contains(range.begin) && file_vault_at(range.begin) != nullptr)
    return drop_file_shadows(range);
  // What an heir frees while it sleeps keeps its shadows, which are made again for any other object.
  if (pool_used.load(std::memory_order_relaxed) == 0 || heir == Heir::kAsleep) return;
  ensure_view();
  if (!is_in_vault_zone(range.begin)) return drop_shadows_in_area(range & space);
  const Reached reached = reach_vault(range, Access::kRead);
  if (reached.mount == nullptr) return;
  for_each_frame(reached.mount->vault, reached.offsets(),
                 [](FrameIndex frame, ByteRange part) { drop_shadows_in_area(in_area(frame, part)); });
}

void drop_shadows_in_area(ByteRange range) {
  for (Address page = align_down(range.begin, kPageSize); page < range.end; page += kPageSize) {
    if (!has_shadows(page)) continue;
    const ByteRange part = range & ByteRange::sized(page, kPageSize);
    for (Address object = part.begin; object < part.end; object += kGranule) {
      if (number_of(object).load(std::memory_order_relaxed) == 0) continue;
      const os::Locked locked(pool_lock);
      drop(object);
    }
  }
}

void fold_shadows() {
  if (pool.empty()) return;
  for (const Shadow& shadow : pool.subspan(1, pool_used)) {
    if (shadow.size != 0 && space.contains(shadow.object))
      std::memcpy(at(shadow.object), shadow.state, shadow.size);
  }
  os::sys(SYS_munmap, pool.data(), pool.size_bytes());
  pool = {};
  shadowed = {};
  pool_used = free_shadows = indexed_pages = 0;
}

void index_shadows_again() {
  indexed_pages = 0;
  for (uint32_t number = 1; number <= pool_used; ++number) {
    const Shadow& shadow = pool[number];
    if (shadow.size == 0) continue;
    if (!has_shadows(shadow.object)) index_page_of(shadow.object) = ++indexed_pages;
    number_of(shadow.object) = number;
  }
}

void fold_shadows_into(VaultId vault, std::byte* copy) {
  if (pool.empty()) return;
  for (const Shadow& shadow : pool.subspan(1, pool_used)) {
    if (shadow.size == 0 || space.contains(shadow.object)) continue;
    const Frame& frame = frame_holding(store::page_of(shadow.object));
    if (frame.vault == vault)
      std::memcpy(copy + frame.offset() + shadow.object % kFrameSize, shadow.state, shadow.size);
  }
}

}  // namespace nv::commit

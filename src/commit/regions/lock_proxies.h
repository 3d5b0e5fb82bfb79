// Volatile stand-ins for the locks and other synchronisation objects that lie in persistent memory.
//
// The persistent bytes keep the state that the object was initialised with. A proxy starts as a copy of
// them, so after a crash a lock comes back unlocked, with its type.
#pragma once

#include "os/futex.h"
#include "os/range.h"
#include "os/state.h"
#include "store/error.h"
#include "store/extents.h"

namespace nv::commit {

struct LockProxy;

// An heir keeps these, and any other forked child folds them before the fates are applied.
struct LockProxies {
  ByteRange range;  // Empty when objects can be used where they lie.
  alignas(64) os::Lock lock;
  LockProxy* pool = nullptr;  // Number 0 is not used.
  size_t capacity = 0;
  std::atomic<uint32_t> used{0};
  uint32_t first_free = 0;
  uint32_t indexed_pages = 0;
};
NV_EXTERN LockProxies proxies;
inline constexpr ByteRange& proxied = proxies.range;

// Needs no scope. A proxy is made again if the object's size or `type` is not what it was made for, since a
// static initialiser can put a new object in an old one's place without any call.
void* find_proxy(const void* object, uint32_t size, int type);

// What regions know a lock by. In a segment its address will not do: it changes, and is shared with other
// locks. Needs no scope.
const void* identity_in_segment(const void* object);
[[gnu::always_inline]] inline const void* identity_of(const volatile void* object) {
  const void* plain = const_cast<const void*>(object);
  if (proxied.contains(address_of(object)) && address_of(object) >= os::kSegmentZone.begin) [[unlikely]] {
    return identity_in_segment(plain);
  }
  return plain;
}

// A once that has run is marked in its persistent bytes too, in a way that means nothing to the C library or
// to a later run. So a finished proxy whose object lacks the mark belongs to an object that has been
// assigned afresh. Marking returns false if the program may not write.
bool mark_once(int* once);
void reset_once_if_unmarked(const int* once, int* proxy);

// The objects in the range were initialised, destroyed or freed.
void drop_proxies(ByteRange range);
// The same by the addresses of any area.
void drop_proxies_in_area(ByteRange range);

bool reserve_proxies(store::Error& error);
// In a forked child, where the objects are used in place: copies the proxies' state into them.
void fold_proxies();
// An heir keeps them instead, and calls this once it has a working copy.
void index_proxies_again();
// The same as fold_proxies(), beforehand, for the child's copy of a segment.
void fold_proxies_into(store::SegmentId segment, std::byte* copy);

}  // namespace nv::commit

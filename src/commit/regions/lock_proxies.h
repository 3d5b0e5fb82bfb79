// Volatile stand-ins for the locks and other synchronisation objects that lie in persistent memory.
//
// The persistent bytes keep the state that the object was initialised with. A shadow starts as a copy of
// them, so after a crash a lock comes back unlocked, with its type.
#pragma once

#include "os/range.h"
#include "process/per_thread.h"
#include "store/error.h"
#include "store/extents.h"

namespace nv::commit {

// Empty when objects can be used where they lie.
NV_EXTERN ByteRange shadowed;

// Needs no scope. A shadow is made again if the object's size or `type` is not what it was made for, since a
// static initialiser can put a new object in an old one's place without any call.
void* find_shadow(const void* object, uint32_t size, int type);

// What regions know a lock by. In a vault its address will not do: it changes, and is shared with other
// locks. Needs no scope.
const void* identity_in_vault(const void* object);
[[gnu::always_inline]] inline const void* identity_of(const volatile void* object) {
  const void* plain = const_cast<const void*>(object);
  if (shadowed.contains(address_of(object)) && address_of(object) >= os::kVaultZone.begin) [[unlikely]] {
    return identity_in_vault(plain);
  }
  return plain;
}

// A once that has run is marked in its persistent bytes too, in a way that means nothing to the C library or
// to a later run. So a finished shadow whose object lacks the mark belongs to an object that has been
// assigned afresh.
void mark_once(int* once);
void reset_once_if_unmarked(const int* once, int* shadow);

// The objects in the range were initialised, destroyed or freed.
void drop_shadows(ByteRange range);
// The same by the addresses of any area.
void drop_shadows_in_area(ByteRange range);

bool reserve_shadows(store::Error& error);
// In a forked child, where the objects are used in place: copies the shadows' state into them.
void fold_shadows();
// An heir keeps them instead, and calls this once it has a working copy.
void index_shadows_again();
// The same as fold_shadows(), beforehand, for the child's copy of a vault.
void fold_shadows_into(store::VaultId vault, std::byte* copy);

}  // namespace nv::commit

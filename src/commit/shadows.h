// Volatile stand-ins for the locks and other synchronisation objects that lie in persistent memory.
//
// The persistent bytes keep the state that the object was initialised with. A shadow starts as a copy of them, so
// after a crash a lock comes back unlocked, with its type.
#pragma once

#include "os/range.h"
#include "process/per_thread.h"

namespace nv::commit {

// Empty when objects can be used where they lie.
NV_EXTERN ByteRange shadowed;

// Needs no scope. A shadow is made again if the object's size or `type` is not what it was made for, since a static
// initialiser can put a new object in an old one's place without any call.
void* find_shadow(const void* object, uint32_t size, int type);

// The objects in the range were initialised, destroyed or freed.
void drop_shadows(ByteRange range);

bool start_shadows();
// In a forked child, where the objects are used in place: copies the shadows' state into them.
void fold_shadows();

}  // namespace nv::commit

// Attaching and detaching pools.
//
// A holder shows the pool from its own attach to its own detach, so holders never have to disturb each other.
// A guest has been handed a pointer: it shows the pool when it faults, and is interrupted to hide it again.
#pragma once

#include "features/spaces/pools.h"
#include "process/zone_owner.h"

namespace nv::spaces {

// These may wait at a safepoint.
long attach(Pool& pool, bool writes);
long detach(Pool& pool);
// Returns 1 if the pool has moved.
long reach_safepoint(Pool& pool);
// Until no guest shows a pool that it may not.
void await_guests();

enum class Hold : uint8_t { kNone, kRead, kWrite };
// What the calling thread's own attachments allow.
Hold hold_on(const Pool& pool);
// Null if none is attached there.
Pool* pool_attached_at(Address address);

// For the kinds of segment; see commit::SegmentKind.
void admit_guest(Address address);
void explain_pool_fault(Address address, process::Access access, os::Text& line);
void follow_pools();
void drop_holds();
void save_holds();
void inherit_holds();

}  // namespace nv::spaces

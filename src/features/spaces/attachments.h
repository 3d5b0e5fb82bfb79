// Attaching and detaching pools.
//
// A holder shows the pool from its own attach to its own detach, so holders never have to disturb each other.
// A guest has been handed a pointer: it shows the pool when it faults, and is interrupted to hide it again.
#pragma once

#include "features/spaces/pools.h"
#include "os/json.h"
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

// exposure.cpp: measuring and bounding the time for which pools are attached.

// These two need `pools.lock`.
void begin_exposure(Exposure& exposure);
void end_exposure(Exposure& exposure);

void set_bound(Pool& pool, Duration bound);
bool is_overdue(const Exposure& exposure);
// For a thread that has not attached the pool. Waits at a safepoint, and not for long.
void await_end_of_overdue_window(Pool& pool);

// In seconds.
struct ExposureReport {
  double attached;
  double share;
  double longest;
  uint64_t windows;
  uint64_t overruns;
  int entropy_bits;
};
ExposureReport report_exposure(const Pool& pool);

// Adds the member on the pools that this run has opened, if any.
void add_exposures(os::Json& json);

}  // namespace nv::spaces

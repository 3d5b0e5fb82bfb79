// Measuring and bounding the time for which pools are attached.
#pragma once

#include "features/spaces/pools.h"
#include "os/json.h"

namespace nv::spaces {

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

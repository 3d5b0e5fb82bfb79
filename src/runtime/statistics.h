// The file that NVTHREADS_STATS names.
#pragma once

#include "runtime/plan.h"

namespace nv::runtime {

// At the start. The settings must outlive the program.
void plan_statistics(const Plan& plan);
// At the exit, from any thread.
void write_statistics();

}  // namespace nv::runtime

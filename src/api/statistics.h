// The file that NVTHREADS_STATS names.
#pragma once

#include "config/settings.h"

namespace nv::api {

// At the start. The settings must outlive the program.
void plan_statistics(const config::Settings& settings);
// At the exit, from any thread.
void write_statistics();

}  // namespace nv::api

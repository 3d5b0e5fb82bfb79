// Starting the files layer, for NVTHREADS_FILES.
#pragma once

#include "api/program.h"
#include "config/settings.h"

namespace nv::api {

// Ends the program if its other settings cannot go with mapped files.
void plan_mapped_files(const config::Settings& settings, const Program& program);
// Wakes the runtime, now and in every forked child, since only the gate sees what the program opens.
void watch_mapped_files();

}  // namespace nv::api

// Starting the files layer, for NVTHREADS_FILES.
#pragma once

#include "api/program.h"
#include "config/settings.h"

namespace nv::api {

// Ends the program if its other settings cannot go with mapped files.
void plan_mapped_files(const config::Settings& settings, const Program& program);
// Wakes the runtime, now and in every forked child, since only the gate sees what the program opens.
void watch_mapped_files();

// Recovers the program's store, unless it is open, and leaves it closed. It is in runtime.cpp, with the lock.
void recover_files();

}  // namespace nv::api

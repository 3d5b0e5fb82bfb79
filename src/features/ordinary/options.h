// The setting that chooses the kind of threads.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::ordinary {

enum class Threads : uint8_t { kAuto, kProcesses, kOrdinary };

struct Options {
  Threads threads = Threads::kAuto;
};
NV_EXTERN Options options;

}  // namespace nv::ordinary

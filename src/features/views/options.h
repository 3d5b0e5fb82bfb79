// The settings of memory views.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::views {

enum class Mode : uint8_t { kOff, kAuto, kAudit };

struct Options {
  Mode mode = Mode::kOff;
  os::Text policy;
};
NV_EXTERN Options options;

}  // namespace nv::views

// The settings of the checked build.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::checked {

enum class Dangling : uint8_t { kWarn, kStop, kOff };

struct Options {
  size_t quarantine = 16 * kMiB;
  Dangling dangling = Dangling::kWarn;
};
NV_EXTERN Options options;

}  // namespace nv::checked

// The settings of spaces.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::spaces {

struct Options {
  os::Text identity;
};
NV_EXTERN Options options;

}  // namespace nv::spaces

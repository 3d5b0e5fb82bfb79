// The settings of mapped files.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::files {

struct Options {
  os::Text globs;  // Separated by colons.
};
NV_EXTERN Options options;

}  // namespace nv::files

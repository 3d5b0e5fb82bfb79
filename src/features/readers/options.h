// The settings of readers.
#pragma once

#include "config/settings.h"
#include "os/state.h"

namespace nv::readers {

struct Options {
  bool read_only = false;
  os::Text snapshot;

  bool is_on() const { return read_only || !snapshot.empty(); }
};
NV_EXTERN Options options;

}  // namespace nv::readers

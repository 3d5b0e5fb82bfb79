#include "runtime/feature.h"

#include "os/state.h"

namespace nv::runtime {

[[gnu::weak]] NV_EXTERN Feature* const features_begin[] asm("__start_nv_features");
[[gnu::weak]] NV_EXTERN Feature* const features_end[] asm("__stop_nv_features");

std::span<Feature* const> features() { return {features_begin, features_end}; }

void announce_late_start() {
  for (Feature* feature : features()) feature->another_started();
}

}  // namespace nv::runtime

// The descriptors that may lead to an entry that needs editing. Calls on them leave the fast path, and find
// out.
#pragma once

#include <atomic>
#include <cstdint>

#include "os/state.h"

namespace nv::process {

constexpr unsigned kWatchableDescriptors = 1 << 20;

struct Watched {
  std::atomic<uint64_t> descriptors[kWatchableDescriptors / 64];
  std::atomic<bool> has_opened_name;  // That of a thread, in a file called comm.
};
NV_EXTERN Watched watched;

[[gnu::always_inline]] inline bool is_watched(long descriptor) {
  const auto number = static_cast<unsigned>(descriptor);
  return number < kWatchableDescriptors &&
         (watched.descriptors[number / 64].load(std::memory_order_relaxed) >> number % 64 & 1) != 0;
}

[[gnu::always_inline]] inline bool may_be_name(long descriptor) {
  return watched.has_opened_name.load(std::memory_order_relaxed) && is_watched(descriptor);
}

void watch_descriptor(long descriptor);
// When the runtime wakes.
void watch_inherited_descriptors();

}  // namespace nv::process

// What std::atomic lacks.
#pragma once

#include <atomic>
#include <type_traits>

namespace nv::os {

template <class T>
void raise_to(std::atomic<T>& value, std::type_identity_t<T> least) {
  for (T seen = value; seen < least && !value.compare_exchange_weak(seen, least);) {
  }
}

}  // namespace nv::os

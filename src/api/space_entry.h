// What the functions of petamem.h share.
#pragma once

#include "api/entry.h"
#include "commit/segments/segments.h"
#include "features/spaces/spaces.h"

namespace nv::api {

constexpr size_t kLongestObjectName = 4000;

// The same as with_spaces(), for a thread that must be in one.
template <class Work>
long in_space(Work work) {
  return with_spaces([&]() -> long {
    const long entered = commit::window_segment == 0 ? spaces::enter_main_space() : 0;
    return entered < 0 ? entered : work();
  });
}

// A name may lie in a space that the thread is about to leave. Null gives an empty one.
inline int copy_name(const char* name, os::Text& copy) {
  const int error = name != nullptr ? check_name(name, kLongestObjectName) : 0;
  if (name != nullptr && error == 0) copy.add(name);
  return error;
}

inline void* as_pointer(long result) { return result < 0 ? nullptr : at(result); }

}  // namespace nv::api

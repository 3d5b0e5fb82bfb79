// Interposing on the C library: finding its functions, and exporting ours under each of their versions.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <atomic>

#include "os/text.h"

namespace nv::preload {

template <size_t kSize>
struct Name {
  constexpr Name(const char (&name)[kSize]) {
    std::copy_n(name, kSize, text);
  }  // NOLINT(google-explicit-constructor)
  char text[kSize]{};
};

[[gnu::cold, gnu::noinline]] inline void* find_next(const char* name, const char* version) {
  void* found = version[0] == '\0' ? dlsym(RTLD_NEXT, name) : dlvsym(RTLD_NEXT, name, version);
  if (found == nullptr) os::fatal("cannot find ", name, " in a library that follows this one");
  return found;
}

// Calls the definition that ours hides. It is looked up at the first call, which may come before any
// constructor.
template <Name kName, class Result = int, Name kVersion = "", class... Arguments>
[[gnu::always_inline]] inline Result next(Arguments... arguments) {
  static constinit std::atomic<void*> function{nullptr};
  void* found = function.load(std::memory_order_relaxed);
  if (found == nullptr) [[unlikely]] {
    function.store(found = find_next(kName.text, kVersion.text), std::memory_order_relaxed);
  }
  return reinterpret_cast<Result (*)(Arguments...)>(found)(arguments...);
}

}  // namespace nv::preload

// Defines nv_NAME, which interposed.ld exports under the C library's names. The real names cannot be used
// here: the headers declare many of them noexcept, and cancellation unwinds through them.
#define NV_INTERPOSE extern "C" [[gnu::visibility("default")]]

// Interposing on the C library: finding its functions, and exporting ours under each of their versions.
//
// The functions of this folder run as the program's own code does, on its stack and with its signals:
//   - One may be called before any constructor, or while the runtime sleeps, so all state is constinit.
//   - The C library's function is called outside any RuntimeScope, since it may block or be cancelled.
//
// A new one is defined with NV_INTERPOSE, and gets a line in interposed.ld for each of its versions.
#pragma once

#include <algorithm>
#include <atomic>

#include "os/text.h"
#include "runtime/real_functions.h"

namespace nv::preload {

template <size_t kSize>
struct Name {
  // Implicit, so that a string literal can be a template argument.
  constexpr Name(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize]{};
};

// Calls the definition that ours hides. All of those are known before the program runs, and the first call
// only takes a copy of the address.
template <Name kName, class Result = int, Name kVersion = "", class... Arguments>
[[gnu::always_inline]] inline Result next(Arguments... arguments) {
  static constinit std::atomic<void*> function{nullptr};  // No fate: it never changes.
  void* found = function.load(std::memory_order_relaxed);
  if (found == nullptr) [[unlikely]] {
    found = runtime::real_function(kName.text, kVersion.text[0] != '\0' ? kVersion.text : nullptr);
    function.store(found, std::memory_order_relaxed);
  }
  return reinterpret_cast<Result (*)(Arguments...)>(found)(arguments...);
}

}  // namespace nv::preload

// Defines nv_NAME, which interposed.ld exports under the C library's names. The real names cannot be used
// here: the headers declare many of them noexcept, and cancellation unwinds through them.
#define NV_INTERPOSE extern "C" [[gnu::visibility("default")]]

// The os layer: raw system calls, files, futexes, private memory and printing without the heap.
//
// Invariants:
//   - Nothing touches errno, thread-local storage, stdio or malloc.
//   - A failure is a negated errno value, unless the function says that it ends the program.
//
// So all of it may be called from the gate, from a signal handler and from the runtime's own threads. The
// exceptions are loader.h, and cpus_near() in numa.h, which loads a library.
#pragma once

#include <sys/syscall.h>

#include <cerrno>
#include <cstddef>
#include <type_traits>

#include "arch/native.h"

namespace nv::os {

constexpr bool failed(long result) { return static_cast<unsigned long>(result) > -4096UL; }

template <class T>
[[gnu::always_inline]] inline long to_word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// Goes straight to the kernel: this library's code is exempt from the gate.
template <class... Arguments>
[[gnu::always_inline]] inline long sys(long number, Arguments... arguments) {
  return arch::system_call(number, to_word(arguments)...);
}

template <class... Arguments>
inline long sys_retrying(long number, Arguments... arguments) {
  for (;;) {
    const long result = sys(number, arguments...);
    if (result != -EINTR) return result;
  }
}

[[noreturn]] inline void exit_process(int status) {
  for (;;) sys(SYS_exit_group, status);
}

}  // namespace nv::os

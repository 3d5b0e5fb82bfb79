// Reading and writing the program's memory on its behalf, where a bad pointer means EFAULT and not a crash.
#pragma once

#include <cerrno>

#include "arch/jumps.h"
#include "os/range.h"

namespace nv::process {

using arch::nv_copy;

template <class T>
[[nodiscard]] bool read_user(T& value, long address) {
  return nv_copy(&value, at(address), sizeof value);
}

template <class T>
[[nodiscard]] bool write_user(long address, const T& value) {
  return nv_copy(at(address), &value, sizeof value);
}

// For a result that the caller may decline with a null pointer. Returns 0 or -EFAULT.
template <class T>
long write_optional(long address, const T& value) {
  return address == 0 || write_user(address, value) ? 0 : -EFAULT;
}

// Copies a string with its terminator. Returns its length, -EFAULT, or -E2BIG if it does not fit.
inline long read_user_string(char* to, size_t room, long address) {
  for (size_t done = 0; done < room;) {
    const size_t piece =
        std::min(room - done, std::min<size_t>(256, kPageSize - (address + done) % kPageSize));
    if (!nv_copy(to + done, at(address + done), piece)) return -EFAULT;
    for (const size_t end = done + piece; done < end; ++done) {
      if (to[done] == '\0') return static_cast<long>(done);
    }
  }
  return -E2BIG;
}

}  // namespace nv::process

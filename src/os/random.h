// Numbers that a program's inputs cannot predict.
#pragma once

#include "os/range.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::os {

inline uint64_t random_word() {
  uint64_t word = 0;
  if (const long result = sys_retrying(SYS_getrandom, &word, sizeof word, 0); failed(result))
    fatal("cannot get a random number (getrandom): ", Errno{result});
  return word;
}

// How many ranges of that size and alignment the zone has, and one of them.
constexpr size_t count_places(ByteRange zone, size_t size, size_t alignment) {
  return (zone.size() - size) / alignment + 1;
}
inline ByteRange random_place(ByteRange zone, size_t size, size_t alignment) {
  return ByteRange::sized(zone.begin + random_word() % count_places(zone, size, alignment) * alignment, size);
}

}  // namespace nv::os

// This folder is libnvthreads-checked.a, which is linked into each checked program and exports nothing. So no
// other program sees its names, or pays for them. These are its ways into the library.
#pragma once

#include "features/checked/shadow.h"

#pragma GCC visibility push(default)
extern "C" {
// Importing this is what marks a program as checked.
void nvchecked_start();
// Returns if the metadata allows `size` bytes there. A report gives the size as `whole`.
void nvchecked_access(nv::Address address, size_t size, bool writes, size_t whole);
// The code at `caller` is about to free or move the object.
void nvchecked_freeing(const void* object, const void* caller);
}
#pragma GCC visibility pop

namespace nv::checked {

[[gnu::always_inline]] inline void check(const void* memory, size_t size, bool writes) {
  if (size != 0 && !is_plainly_allowed(ByteRange::sized(address_of(memory), size))) [[unlikely]]
    nvchecked_access(address_of(memory), size, writes, size);
}
[[gnu::always_inline]] inline void reads(const void* memory, size_t size) { check(memory, size, false); }
[[gnu::always_inline]] inline void writes(const void* memory, size_t size) { check(memory, size, true); }

inline bool persists(const void* memory) {
  return kHeapAndMetadata.contains(address_of(memory)) || os::kSegmentZone.contains(address_of(memory));
}

// Reads up to the terminator or the limit, and returns the length.
size_t reads_string(const char* text, size_t limit = SIZE_MAX);
// The same, where the length is of no use.
inline void reads_text(const char* text, size_t limit = SIZE_MAX) {
  if (persists(text)) reads_string(text, limit);
}

}  // namespace nv::checked

// Defines what the program calls instead of `name`, which becomes __real_name. flags.mk looks for these.
#define NV_WRAP(result, name, ...)                                             \
  extern "C" [[gnu::visibility("default")]] result __real_##name(__VA_ARGS__); \
  extern "C" result __wrap_##name(__VA_ARGS__)

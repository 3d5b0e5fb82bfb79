// Reporting a write that must not be committed.
#pragma once

#include "commit/validator.h"

namespace nv::heap {

struct Violation {
  enum Kind : uint8_t { kOverrun, kUnderrun, kFreed, kMetadata } kind;
  Address address;
  ByteRange block;             // Empty for none.
  std::optional<size_t> size;  // Of the block's object, if that is known.
};

// Ends the program, as a crash would.
[[noreturn]] void report(const commit::Territory& territory, Violation violation, bool on_flusher);

}  // namespace nv::heap

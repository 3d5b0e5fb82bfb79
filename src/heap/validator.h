// Checking each commit for writes that overran an object, or went into freed memory or the metadata.
#pragma once

#include <optional>

#include "commit/segments/extents.h"
#include "heap/survey.h"
#include "os/text.h"

namespace nv::heap {

void start_validator();

// A kind of segment that holds an Arena: what only its feature knows of the blocks there. Every segment with
// metadata is of such a kind.
class SegmentRules : public commit::SegmentKind {
 public:
  constexpr SegmentRules(ByteRange addresses, const char* name, size_t header = 0)
      : SegmentKind(addresses, name), header_size(header) {}

  // The bytes before each object. The next two are asked about what is written there.
  const size_t header_size;
  // `size` counts the header too.
  virtual bool is_sound(store::SegmentId /*segment*/, size_t /*block_offset*/, size_t /*size*/,
                        std::array<uint64_t, 2> /*header*/) const {
    return true;
  }
  // Whether freeing an object has written the word at this offset.
  virtual bool marks_freed(store::SegmentId /*segment*/, size_t /*offset*/, uint64_t /*word*/) const {
    return false;
  }
  // Adds what the object is called, or with 0, the segment. It may run on the flusher; see for_each_name().
  virtual void describe(store::SegmentId segment, Address object, bool on_flusher, os::Text& text) const = 0;
  // What to call such a segment if it changes its address, so that pointers into it do not last; else null.
  virtual const char* noun_if_moving() const { return nullptr; }

 protected:
  ~SegmentRules() = default;
};

inline const SegmentRules& rules_of(store::SegmentId segment) {
  return static_cast<const SegmentRules&>(commit::kind_of(segment));
}
// The bytes before each object, in a segment or in the heap.
inline size_t header_size_in(store::SegmentId segment) {
  return segment != 0 ? rules_of(segment).header_size : 0;
}

inline bool has_allocator(const commit::Placement& placement) {
  return placement.segment == 0 || placement.metadata_size != 0;
}
inline Arena arena_of(const commit::Placement& placement) {
  return {placement.range, placement.metadata_size};
}

// What lies at an address of the heap, of its metadata or of a segment, as the calling thread sees it. It
// takes no lock, so a signal handler may ask.
Spot spot_at(const commit::Placement& placement, Address address);

// The object that holds this address, unless anything is wrong with it. It uses no vector register.
ByteRange find_sound_object(const commit::Placement& placement, Address address);
NV_EXTERN Hints own_hints;  // For each thread.

// A write that must not be committed.
struct Violation {
  enum Kind : uint8_t { kOverrun, kUnderrun, kFreed, kMetadata } kind;
  Address address;
  ByteRange block = {};             // Empty for none.
  std::optional<size_t> size = {};  // Of the block's object, if that is known.
};

// Ends the program, as a crash would.
[[noreturn]] void report(const commit::Placement& placement, Violation violation, bool on_flusher = false);

}  // namespace nv::heap

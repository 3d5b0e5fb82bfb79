// Checking each commit for writes that overran an object, or went into freed memory or the metadata.
#pragma once

#include "commit/validator.h"
#include "os/text.h"

namespace nv::heap {

void start_validator();

// What only the layer above knows of the blocks in a segment.
class SegmentRules {
 public:
  // The bytes before each object.
  virtual size_t header_size(store::SegmentId segment) = 0;
  // `size` counts the header too.
  virtual bool is_sound(store::SegmentId segment, size_t block_offset, size_t size,
                        std::array<uint64_t, 2> header) = 0;
  // Whether freeing an object has written the word at this offset.
  virtual bool marks_freed(store::SegmentId segment, size_t offset, uint64_t word) = 0;
  // Adds what the object is called, or with 0, the segment. It may run on the flusher; see for_each_name().
  virtual void describe(store::SegmentId segment, Address object, bool on_flusher, os::Text& text) = 0;

 protected:
  ~SegmentRules() = default;
};
NV_EXTERN SegmentRules* segment_rules;

}  // namespace nv::heap

// Tracts: the parts of the heap that one huge page can hold. A thread opens a busy tract whole, since
// protecting a part would break up its mapping.
//
// All of this is a guess about speed, so threads may race on it. A tract becomes huge only if it is about to
// be filled or is mostly full, so that sparse memory stays sparse.
#pragma once

#include "commit/huge_pages.h"
#include "commit/shared/shared_pages.h"

namespace nv::commit {

constexpr ByteRange tract_at(Address address) {
  return ByteRange::sized(align_down(address, kHugePageSize), kHugePageSize);
}

// For a write fault. The tract counts as busy if writes seem to be filling memory up to it.
void note_fault_in_tract(Address address);
// The whole chunks that a thread should open for the range.
ByteRange with_busy_tracts(ByteRange range);
// Once the thread has opened those, or for a range that is about to be filled.
void make_busy_tracts_huge(ByteRange opened);
void make_tracts_huge(ByteRange range);
void note_tracts_discarded(ByteRange range);

// Learns from a commit which tracts are busy. Give it the chunks in order.
class TractSurvey : os::Pinned {
 public:
  TractSurvey() = default;
  ~TractSurvey() { conclude(); }
  void add(Address chunk, size_t pages_with_data, bool has_changed);

 private:
  void conclude();

  Address tract_ = 0;
  size_t pages_with_data_ = 0;
  size_t unchanged_chunks_ = 0;
};

}  // namespace nv::commit

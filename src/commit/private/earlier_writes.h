// What a thread had written, and not finished, when its region started; see regions/region_starts.h. A look
// takes a digest of its unpublished changes.
#pragma once

#include "commit/state.h"
#include "store/log/change.h"

namespace nv::commit {

struct EarlierWrites {
  enum class Known : uint8_t { kNothing, kWrites, kUnknown };
  Known known = Known::kNothing;
  // The weight of those writes, less that of all that has been published since.
  uint64_t balance = 0;

  void note_published(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
    if (known == Known::kWrites) balance -= weigh(index, page, lines, masks);
  }
  void forget() { known = Known::kNothing; }

  // Adding these up gives a digest in which order does not matter.
  static uint64_t weigh(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks);
};
NV_EXTERN EarlierWrites earlier_writes;

}  // namespace nv::commit

// The store's checksums, all XXH3.
#pragma once

#include "os/state.h"
#include "store/format.h"

namespace nv::store {

// Whether checksums and the coding of changes use arch::wide; see use_simd().
NV_EXTERN bool uses_wide_vectors;

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

// Is 0 for a page of zeros, so that a hole in the image and a hole in its sums agree.
uint64_t page_checksum(const Page& page);

// The changes are summed apart from the rest, so that a writer can do that before it takes its turn.
uint64_t record_checksum(const Record& header, std::span<const RegionId> regions, uint64_t changes_checksum,
                         uint64_t generation);

uint64_t status_checksum(const Status& status, uint64_t generation);

}  // namespace nv::store

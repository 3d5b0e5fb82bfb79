// AVX2 forms of the store's inner loops, for its own files. They give the same results as the plain ones.
#pragma once

#include "store/log/change.h"

namespace nv::store::wide {

// Set by use_simd().
extern bool enabled;

// Returns the end of what it wrote, and may scribble on 32 bytes beyond that.
uint64_t* encode_lines(uint64_t* output, const Page& page, uint64_t lines, const ByteMasks& masks);
void apply_write(const Change& write, Page& page);
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed);

}  // namespace nv::store::wide

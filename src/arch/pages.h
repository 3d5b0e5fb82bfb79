// The loops over pages that need vector instructions. A page has 64 lines of 64 bytes.
#pragma once

#include <span>

#include "arch/native.h"

namespace nv::arch {

using Page = std::array<uint64_t, 512>;
// For each line, a bit for each byte.
using ByteMasks = std::array<uint64_t, 64>;

// Whether the bytes, a multiple of 64, are all zero.
bool is_zero(const void* memory, size_t size);

// Returns a bit for each line that differs, and sets the byte masks of those lines only. Both pages are
// aligned.
using Differ = uint64_t (*)(const Page& page, const Page& twin, ByteMasks& masks);
// The CPU must have the instructions.
Differ differ_for(Simd simd);

// These need kWideSimd, and give the same results as the plain loops that their callers have besides.
namespace wide {

// For each of the lines, writes its byte mask and then the words that this touches. Returns the end of what
// it wrote, and may scribble on 32 bytes beyond that.
uint64_t* encode_lines(uint64_t* output, const Page& page, uint64_t lines, const ByteMasks& masks);
// Stores the masked bytes of what that has written.
void apply_lines(const uint64_t* input, uint64_t lines, Page& page);
// XXH3.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed);

}  // namespace wide
}  // namespace nv::arch

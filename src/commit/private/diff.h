// Comparing a page with its twin.
#pragma once

#include "os/cpu.h"
#include "store/log/change.h"

namespace nv::commit {

// Returns a bit for each line that differs, and sets the byte masks of those lines only. Both pages are
// aligned.
using Differ = uint64_t (*)(const store::Page& page, const store::Page& twin, store::ByteMasks& masks);

// The CPU must have the instructions.
Differ differ_for(os::Simd simd);

// As store::encode_write(), for one word at that offset of the page.
inline const store::Change& encode_word(std::byte* output, store::PageIndex index, size_t offset,
                                        uint64_t word) {
  const size_t line = offset / store::kLineSize;
  store::Page page{};
  page[offset / sizeof word] = word;
  store::ByteMasks masks;
  masks[line] = uint64_t{0xff} << offset % store::kLineSize;
  return store::encode_write(output, index, page, uint64_t{1} << line, masks);
}

}  // namespace nv::commit

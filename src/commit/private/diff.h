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

}  // namespace nv::commit

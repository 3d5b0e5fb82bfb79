// Copying more pages than the caches hold.
#pragma once

#include "arch/pages.h"

namespace nv::arch {

// Leaves the copy out of the caches, which saves reading its place first. Both are aligned. The copy is for
// the calling thread alone.
void stream_page(Page& to, const Page& from);

}  // namespace nv::arch

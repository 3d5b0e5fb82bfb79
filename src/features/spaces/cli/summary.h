// What nvthreads inspect says of spaces and pools.
#pragma once

#include "cli/extension.h"

namespace nv::spaces {

std::unique_ptr<cli::Section> summarise(const cli::Census& census);

}  // namespace nv::spaces

// nvthreads inspect --dump: the bytes of one object.
#pragma once

#include "cli/extension.h"

namespace nv::cli {

int dump(const Flags& flags, const Extension::Dump& request);

}  // namespace nv::cli

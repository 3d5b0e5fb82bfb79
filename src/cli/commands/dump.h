// nvthreads inspect --dump and --root: the bytes of one object.
#pragma once

#include "cli/audit/census.h"
#include "cli/flags.h"

namespace nv::cli {

int dump(const Flags& flags);

// Without braces.
void print_json_fields(const NamedObject& object);

}  // namespace nv::cli

// Comparing a page with its twin.
#pragma once

#include "os/cpu.h"
#include "arch/pages.h"

namespace nv::commit {

using arch::Differ;
using arch::differ_for;

}  // namespace nv::commit

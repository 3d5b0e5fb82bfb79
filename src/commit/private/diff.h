// Comparing a page with its twin.
#pragma once

#include "arch/pages.h"
#include "os/cpu.h"

namespace nv::commit {

using arch::Differ;
using arch::differ_for;

}  // namespace nv::commit

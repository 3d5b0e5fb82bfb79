// Which page policy a program gets, where the settings leave that open.
#pragma once

#include "commit/commit.h"
#include "runtime/plan.h"

namespace nv::runtime {

const commit::PagePolicy* choose_policy(const Plan& plan);
// Before a thread starts in that function: notices the workers of OpenMP and TBB.
void note_thread_function(Address function);

}  // namespace nv::runtime

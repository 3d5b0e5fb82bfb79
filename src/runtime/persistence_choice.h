// What persists in a program, and under which page policy, where the settings leave that open.
#pragma once

#include "commit/commit.h"
#include "runtime/plan.h"

namespace nv::runtime {

// Ends the program if the settings ask for what cannot work in it.
config::Persist choose_what_persists(const Plan& plan);
// Once `plan.persist` holds the outcome of that.
const commit::PagePolicy* choose_policy(const Plan& plan);

}  // namespace nv::runtime

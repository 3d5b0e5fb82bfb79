// What persists in a program, and under which page policy, where the settings leave that open.
#pragma once

#include "api/program.h"
#include "commit/commit.h"
#include "config/settings.h"

namespace nv::api {

// Ends the program if the settings ask for what cannot work in it.
config::Persist choose_what_persists(const config::Settings& settings, const Program& program);
// Once `settings.persist` holds the outcome of that.
commit::Policy choose_policy(const config::Settings& settings, const Program& program);

}  // namespace nv::api

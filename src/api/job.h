// What a resumable job asks of the other settings.
#pragma once

#include "api/program.h"
#include "config/settings.h"

namespace nv::api {

// Refuses by name what cannot be combined with resuming, or needs it. All of a job's memory is committed, so
// none is kept apart as persistent.
void plan_job(config::Settings& settings, const Program& program);

}  // namespace nv::api

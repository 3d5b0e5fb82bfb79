// A job goes on in the program that it becomes by exec, as one that a script or env starts does.
#pragma once

#include "config/settings.h"

namespace nv::resume {

// Whether this is such a program. If so, it has the job, its marks and its settings.
bool inherit_job(config::Settings& inherited);
// Once the table exists.
void inherit_inputs();

}  // namespace nv::resume

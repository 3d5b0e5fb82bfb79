// Refusing settings that would have no effect.
//
// A variable of the environment may be meant for a program that this process starts, or have been meant for
// one that started it. So whatever depends on the kind of program is judged only in a process that is plainly
// the program: one that is linked with the library, or the first to get the variable.
#pragma once

#include "api/program.h"
#include "config/settings.h"

namespace nv::api {

// At the start, with the settings as they were given. Both end the program.
void check_settings(const config::Settings& settings, const Program& program);
// At the first thread, which shells and most other wrappers never start.
void check_settings_for_threads();

// Whether `nvthreads run` has started this very program, with that flag.
bool was_given_as_flag(std::string_view setting);

}  // namespace nv::api

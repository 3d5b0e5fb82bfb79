// Refusing settings that would have no effect.
//
// A variable of the environment may be meant for a program that this process starts, or have been meant for
// one that started it. So whatever depends on the kind of program is judged only in a process that is plainly
// the program: one that is linked with the library, or the first to get the variable.
#pragma once

#include <string_view>

#include "runtime/plan.h"

namespace nv::runtime {

// Which processes a complaint holds for. Each includes those of the next.
enum class Scope : uint8_t {
  kEvery,
  kWithThreads,       // And the one that `nvthreads run` has started.
  kFirstWithThreads,  // Unless it has inherited the variable.
  // Linked, or started by `nvthreads run` and either threaded or unable to start another.
  kPlainlyTheProgram,
};

class SettingChecks {
 public:
  // Refuses the setting if it was given, unless it takes effect. One that asks for what is so anyway does.
  void unless(bool takes_effect, std::string_view setting, Scope scope, const char* reason) const;

  const Plan& plan;
  bool was_run;
};

// At the start. Both end the program.
void check_settings(const Plan& plan);
// At the first thread, which shells and most other wrappers never start.
void check_settings_for_threads();

// Whether `nvthreads run` has started this very program, with that flag.
bool was_given_as_flag(std::string_view setting);

}  // namespace nv::runtime

// The end of the whole program.
#pragma once

#include <ucontext.h>

#include <cstdint>

#include "os/text.h"

namespace nv::process {

struct Ending {
  enum Kind : int { kNone, kExit, kAbandon, kSignal } kind;  // Only kExit is a clean one.
  int value;                                                 // The status or the signal.
};

// The first request wins.
void ask_for_end(Ending ending);
// Whether an ending has been asked for that is not a clean one.
bool is_program_dying();
// On the supervisor: if there is a request, ends every thread and then the first process.
void end_program_if_asked();
// In the handler of a poke: the main thread cannot be killed apart from the supervisor, so it stops here.
void stop_if_program_ends();

// The calling thread dies by the signal, and the program with it. A crash prints a backtrace of `context`.
[[noreturn]] void die_by(int signal, const ucontext_t* context);

// For a fault that a layer above has explained. The program may survive it; if not, the backtrace is not
// repeated.
void report_denial(const os::Text& line, const ucontext_t& context);
// From inside the runtime: prints how the thread came there, and does os::abandon_program().
[[noreturn]] void abandon_with_backtrace();

// True from before a thread that was killed stops counting as live.
bool program_is_ending();
// Whether some thread has called exit, while the others still run.
bool program_is_exiting();
// Does not return if another thread is dying.
void yield_to_death();

}  // namespace nv::process

// What a paused thread leaves in the memfd, beside its memory.
#pragma once

#include "process/threads.h"

namespace nv::process {

// Saves the calling thread. Returns false, and then true each time that it has been loaded.
bool save_thread();

// Gives the calling process the globals and the stacks of that thread.
void load_thread(ThreadIndex index);
// After that, makes it the thread in the kernel's eyes too, and returns from its save_thread().
[[noreturn]] void enter_loaded_thread();

// What the program's launcher has given it. A thread that had the same gets what the next launcher gives.
void note_launchers_scheduling();

}  // namespace nv::process

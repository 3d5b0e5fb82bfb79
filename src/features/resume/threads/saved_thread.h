// What a paused thread leaves in the memfd, beside its memory.
#pragma once

#include "os/memory.h"
#include "process/threads.h"

namespace nv::resume {

// No mapping uses these offsets of the memfd.
constexpr ByteRange kSavedThreads = ByteRange::sized(os::kPrivateZone.begin, process::kMaxThreads * 2 * kMiB);

// Saves the live part of the runtime's stack, and the thread's own state. It returns again each time that the
// thread has been loaded.
void save_thread();

// Gives the calling process the globals and the stacks of that thread.
void load_thread(process::ThreadIndex index);
// After that, makes it the thread in the kernel's eyes too, and returns from its save_thread().
[[noreturn]] void enter_loaded_thread();

// What the program's launcher has given it. A thread that had the same gets what the next launcher gives.
void note_launchers_scheduling();

}  // namespace nv::resume

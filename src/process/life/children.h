// The first process's children: the workers, which the program must not see, and the program's own.
//
// Workers end with kWorkerExitSignal and not SIGCHLD, which hides them from an ordinary wait. What a worker
// forks becomes a child of the first process too, so that any thread can wait for it. Until it calls exec,
// such an adopted child has the worker's exit signal, and must be waited for by name.
#pragma once

#include <csignal>

#include "process/threads.h"

namespace nv::process {

// Whether the program has forked or spawned since the runtime woke. A forked child inherits it.
NV_EXTERN std::atomic<bool> has_started_process;

// For one that cannot be killed, since it has changed to another user by itself.
NV_EXTERN std::atomic<bool> workers_must_exit;

// A cell for the kernel to write an adopted child's pid to, or null if there are too many.
std::atomic<pid_t>* reserve_adoption();
// In the first process. Both count a child that has died and has yet to be waited for.
bool has_children();
bool is_child(pid_t pid);

// Whether the calling thread's children would be born into another PID namespace, which no thread may be.
bool has_children_elsewhere();

// Counts those that are parked, or have yet to be reaped.
bool has_workers();

// The rest run on the supervisor.

// After kWorkerExitSignal, which may stand for several deaths.
void suspect_dead_worker();
// As reap_workers(), if there is such a suspicion.
bool reap_suspects();
bool has_stopped_worker();
// Frees the slots of threads that exited. Any other death asks for the end of the program. Returns false if
// some must be looked at again shortly.
bool reap_workers();
void signal_workers(int signal);
// Kills and reaps them all.
void end_workers();
// Both wake those who wait for children, and send the program its SIGCHLD.
void announce_child(const siginfo_t& info);
void announce_adopted_deaths();
// After a SIGCHLD may have been lost.
void recheck_children();

}  // namespace nv::process

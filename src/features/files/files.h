// The files layer: failure-atomic mapped files (NVTHREADS_FILES).
//
// When the program maps a chosen file, that is copied into a named object. The mapping is a view of the
// copy, and system calls on the file are served from it, so the layers below commit both as any other memory.
//
// Invariants:
//   - The file on the disk is written only from a durable commit, and only after the store durably says so.
//   - Whatever has been committed is in the store, until the file has it durably.
//   - A file that differs from what the store last saw of it is never written.
//
// The functions here are for src/api. The layer's other ways in are the system calls that it takes over
// (calls.h), which run in the gate, and recovery.h, which needs no runtime.
#pragma once

#include "config/settings.h"
#include "store/error.h"

namespace nv::files {

// The layer above. These are called from the gate, and end the program if they fail.
class Host {
 public:
  // Unless this process has the store, or never can: calls recover() for it.
  virtual void recover_store() = 0;
  // Returns false in a forked child of the store's owner.
  virtual bool attach_store() = 0;

 protected:
  ~Host() = default;
};

// Call once. The rest may be called without it, and then does nothing.
void start(Host& host, const config::Settings& settings, bool uses_api);
// Takes system calls over, once the runtime is awake. A forked child must do so again.
void watch_calls();

// This is plainly the program that the globs are meant for, so its exit says if they matched no mapping.
void expect_mapping();
// In the child of daemon().
void note_daemon();

// Writes back what a store holds that is not attached. One that is missing or in use is left alone.
bool recover(const char* store, store::Error& error);
// Once, at the start, unless the store is in use: a file may have lost the name that would have it recovered.
// With NVTHREADS_FRESH it empties the store instead, and returns whether that is done.
bool prepare_store();
// After attaching: frees the copies that recover() has finished with. Needs a RuntimeScope.
void clear_up();

// False once the thread's region has taken, renamed or removed a file.
bool can_undo_region();

// Whether this is a forked child that shares files with the store's owner.
bool borrows_any();

// The layer's part in commit::Client.
void forked();
void program_exited();

}  // namespace nv::files

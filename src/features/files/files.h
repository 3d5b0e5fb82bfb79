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
// The ways in are feature.cpp, the system calls that it takes over (calls/), which run in the gate, and
// stored/recovery.h, which needs no runtime. This header is about the program's store.
#pragma once

#include "os/text.h"
#include "runtime/runtime.h"
#include "store/error.h"

namespace nv::files {

struct State {
  os::Text first_directory;
  std::atomic<bool> has_mapped_chosen;
  // Some shared mapping of a chosen file was left to the kernel, so that mprotect could make it writable.
  std::atomic<bool> has_readable_mapping;
  std::atomic<bool> has_warned_of_order;
};
NV_EXTERN State state;

inline const config::Settings& settings() { return runtime::state.plan.settings; }

// These three are called from the gate, and end the program if they fail.
// Unless this process has the store, or never can: calls recover() for it.
void recover_own_store();
// Recovers the store that the file's mark names, unless that is the program's own.
void recover_marked_store(const char* path);
// Returns false in a forked child of the store's owner.
bool attach_own_store();

// Writes back what a store holds that is not attached. One that is missing or in use is left alone.
bool recover(const char* store, store::Error& error);
// Once, at the start, unless the store is in use: a file may have lost the name that would have it recovered.
// With NVTHREADS_FRESH it empties the store instead, and returns whether that is done.
bool prepare_store();
// After attaching: frees the copies that recover() has finished with. Needs a RuntimeScope.
void clear_up();
// On the supervisor, once the store is closed.
void write_back_at_exit();

// paths.cpp: finding a file's absolute path, without symbolic links, and whether NVTHREADS_FILES means it.

// Empty if the file has no name.
os::Text path_of(int descriptor);
// Only the file's directory needs to exist. Empty if that does not.
os::Text resolve_name(int directory, const char* path);
// Where the attached store lies now.
os::Text real_store_path();

// The path must be such a one. Relative globs start at the directory in which the program did.
bool is_chosen(std::string_view path);

}  // namespace nv::files

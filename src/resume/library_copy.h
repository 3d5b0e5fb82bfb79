// The copy of the library in a job's store.
//
// A commit holds the library's own state, so only the same build can resume it. Any other hands the process
// over to the copy, by starting the program again with that preloaded from memory. Every release must keep to
// the copy's trailer, and to the variable that puts LD_PRELOAD back.
#pragma once

#include "os/memory.h"
#include "os/text.h"

namespace nv::resume {

constexpr const char* kLibraryFile = "job.library";

// Where this library is mapped.
ByteRange library_range();
// Tells this build from all others.
uint64_t sum_of_library();

// Puts this library into the store and its replica, unless they have it. sync_library() makes that durable,
// and returns 0 or an error.
void store_library();
long sync_library();
// A file in memory with this library, which stays open across exec. Returns a descriptor or an error.
long copy_library_to_memory();

// Does not return if the directory has another build.
void hand_over_to_library_in(const os::Text& directory);
// First thing in a process that may have been handed over: makes it look as it did before.
void finish_handover();

// Changes an environment, of pointers to the program's memory, so that it preloads a file in memory.
class PreloadedEnvironment {
 public:
  // `entries` has no null pointer at its end yet.
  PreloadedEnvironment(os::Array<long>& entries, int library);

 private:
  os::Text preload_;
  os::ScopedArray<char> former_;
};

}  // namespace nv::resume

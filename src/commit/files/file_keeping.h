// What a layer that keeps the program's files in persistent memory needs of this one.
#pragma once

#include "os/state.h"
#include "store/store.h"

namespace nv::commit {

class FileKeeper {
 public:
  // After notify_at_region_end(): on that thread, with no scope, once its last lock is free again.
  virtual void region_ended() = 0;
  // Whether the thread has asked for a sync in that region, which the region's end then waits for.
  virtual bool owes_sync() = 0;

 protected:
  ~FileKeeper() = default;
};
// Null unless NVTHREADS_FILES is set.
NV_EXTERN FileKeeper* file_keeper;

// A program that has never started a thread need not have locks. No system call commits for it.
bool is_alone_with_files();
// Nothing but its own syncs says where the files of such a program are consistent, or of one that has written
// to them outside its locks since the last. The timer does not commit for these.
bool commits_only_on_request();
// These two need a RuntimeScope: before a system call changes a file's contents, and after any call on one.
void note_file_change();
void finish_file_call();

// For a thread in a region.
void notify_at_region_end();
NV_EXTERN bool wants_region_end;  // For each thread.

// Opens and recovers a store that exists, as the command does, and closes it after the work. It may be the
// attached one only in Client::program_exited().
bool visit_store(const char* path, bool (*work)(store::Store&, store::Error&), store::Error& error);
// In Client::program_exited(): whether something that the program wrote could not be committed.
bool has_lost_last_writes();
// Where the attached store lies now, without symbolic links.
os::Text real_store_path();
// The simulated medium, or null if the store is on a real one.
os::Tap* simulated_tap();

}  // namespace nv::commit

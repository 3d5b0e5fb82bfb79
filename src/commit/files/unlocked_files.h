// Noticing that the program writes a mapped file outside its locks. Only its own syncs then say when the file
// is consistent, so nothing commits from that write to the next sync.
//
// A write is noticed by its fault. So what a region has opened is closed again when it ends, as often as
// about 1% of the time allows.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// The thread or the kernel is about to write to persistent memory that was closed.
void note_opening(Address address);
// nvwrite() is about to write to the page, and takes no fault.
void note_declared_write(PageIndex page);
// After a region has ended, with no scope, if wants_files_closed().
void close_files_after_region();
bool wants_files_closed();

// With private pages, before a change to a page goes into the thread's next record. That record may then have
// to wait for the next sync.
void hold_unlocked_write(PageIndex page);
// With the log's lock, before what children have written is logged. Lists the regions for that record.
void hold_borrowers_writes(os::Array<store::RegionId>& regions);
// Before the thread's region ends, since it may have seen them.
void depend_on_borrowers_writes();
// After a release.
void review_unlocked_writes();
// Whether such a write has been noticed since the last sync.
bool has_unlocked_file_writes();
// For one of the program's own syncs. With private pages it needs the log's lock, and the flusher may call
// it.
void accept_unlocked_writes(store::Reach reach);
// With private pages, on the thread that syncs, after its release. Needs no scope.
void sync_unlocked_writes();

void reset_unlocked_files();

}  // namespace nv::commit

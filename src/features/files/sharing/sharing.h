// Lending the segments of mapped files to forked children, which map the working copy itself.
//
// Nothing can stop or hold back a child, so its locks make no regions, and its writes are found by looking at
// all the data of a segment that any child has written to.
//
// Invariants:
//   - A commit has all that children wrote before it began. So it has whatever its regions saw of them.
//   - A segment is not given back while a child has it.
//
// The functions here need a RuntimeScope, or run on the flusher.
#pragma once

#include "features/files/segments.h"
#include "features/files/stored/claim.h"

namespace nv::files {

// At the start.
void watch_forks();

// In the store's owner.
bool is_lending();
// It carries the open regions whose writes children may have seen.
commit::Key key_of_borrowers();
// For a segment that has just been filled: if the process has ever forked, lets those children borrow it too.
void offer_to_earlier_children(SegmentId segment, Inode file);
bool has_borrowers(SegmentId segment);
bool has_writing_borrowers(SegmentId segment);
// Around the last commit, before an exit or exec. Children write the files themselves after the second.
void begin_leaving_borrowers();
void finish_leaving_borrowers();
// The exec has failed.
void stay_with_borrowers();
void stop_lending(SegmentId segment);
// How many extents children may have written.
size_t count_borrowers_chunks();
// Before a release that ends a region: logs what children have written, as a region of its own.
void log_borrowers_writes();
// Lets them see what the thread has written. Only a child's sync makes that commit.
void publish_for_borrowers();
// On the flusher: commits if a child has asked. Returns whether one is likely to, since none can wake it.
bool serve_borrowers(config::Counters& counters);

// In a forked child.
bool is_borrowing();
// Just after the fork: maps the segments that are taken, writable. `descriptor` is of the working copy.
void borrow_file_segments(long descriptor);
// Once its runtime is awake: serves their faults, and protects them, so that a child which never writes costs
// the owner nothing.
void watch_borrowed_segments();
// Makes the segment writable for the thread. Returns false if it has borrowed none there.
bool open_borrowed(Address address);
// In a child without a store, with a FilesGuard: borrows the segment that the process offers for the file, or
// returns null.
const FileSegment* accept_offer(pid_t owner, Inode file);
bool has_written_borrowed();
bool is_lender_gone();

enum class Answer : uint8_t {
  kFromLender,
  kLenderHasLeft,
  kLenderHasDied,
};
// Waits until the owner has committed, and sets `result` as sync_thread() would, or until it has gone.
Answer ask_lender_to_commit(long& result);
// For a child that is about to end. Returns at once if a later commit of the owner's will have its writes.
Answer part_from_lender();

// In both. Keeps other processes' turns out, if there can be any. Returns whether to call the second.
bool lock_out_sharers();
void let_sharers_in();

}  // namespace nv::files

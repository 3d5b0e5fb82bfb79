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

#include "commit/files/file_segments.h"

namespace nv::commit {

// What a child knows an offered segment by.
struct OfferedFile {
  uint64_t device;
  uint64_t inode;

  bool operator==(const OfferedFile&) const = default;
};

// In the store's owner.
// For a segment that has just been filled: if the process has ever forked, lets those children borrow it too.
void offer_to_earlier_children(SegmentId segment, OfferedFile file);
bool has_borrowers(SegmentId segment);
bool has_writing_borrowers(SegmentId segment);
// Around the last commit, before an exit or exec. Children write the files themselves after the second.
void begin_leaving_borrowers();
void finish_leaving_borrowers();
// The exec has failed.
void stay_with_borrowers();

// In a child that has just been forked: maps the segments that are taken, writable.
void borrow_file_segments();
// Once its runtime is awake: protects them, so that a child which never writes costs the owner nothing.
void watch_borrowed_segments();
// In a child without a store, with a turn: borrows the segment that the process offers for the file, or
// returns null.
const FileSegment* accept_offer(pid_t owner, OfferedFile file);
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

// The rest is for this folder.
NV_EXTERN bool is_borrowing;
NV_EXTERN bool has_forked;
NV_EXTERN std::atomic<size_t> loan_count;
// Before the world stops for a fork, while it is stopped, and then in the parent.
void prepare_to_lend();
void lend_file_segments();
void finish_lending();
// The descriptor for the child, or an error.
NV_EXTERN long lent_descriptor;  // For each thread.
void end_loan(SegmentId segment);
// Whether the address is that of a lock's proxy, which all processes share.
inline bool is_proxy_in_file(Address address) {
  return !file_segments().empty() && kBoardZone.contains(address);
}
// Makes the segment writable for a child's thread. Returns false if it has borrowed none there.
bool open_borrowed(Address address);
// Makes it readable. Returns false unless the thread had yet to map it.
bool show_borrowed(Address address);

// With shared pages: how many chunks children may have written, and marking those while the world is
// stopped.
size_t count_borrowers_chunks();
void mark_borrowers_writes();

// With private pages. Logs what children have written, as a region of its own.
void log_borrowers_writes();
// Lets them see what the thread has written. Only a child's sync makes that commit.
void publish_for_borrowers();
// Before a refresh: children change pages without changing their versions.
void expect_borrowers_writes();
bool is_lent_extent_page(store::PageIndex page);
inline bool is_lent_page(store::PageIndex page) {
  return loan_count.load(std::memory_order_relaxed) != 0 && is_lent_extent_page(page);
}
// Needs the log's lock. Leaves all other bytes alone, since a child may be writing them.
void merge_into_loan(const store::Change& change);

// On the flusher: commits if a child has asked. Returns whether one is likely to, since none can wake it.
bool serve_borrowers(config::Counters& counters);

}  // namespace nv::commit

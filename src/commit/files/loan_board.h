// What the store's owner and the children that have borrowed its files' segments all see. For the files of
// this folder.
//
// It lies in the working copy's file. Locks on bytes of that file tell who is still there, since the kernel
// releases them however a process ends.
#pragma once

#include "commit/files/file_segments.h"
#include "commit/files/loans.h"
#include "commit/segments/extents.h"
#include "os/futex.h"

namespace nv::commit {

enum class Lender : uint32_t {
  kStays,
  kIsLeaving,  // Its last commit may have been taken.
  kHasLeft,    // It has written the files back, and their records and checksums here say so.
};

// A segment that a child may borrow although it was forked before that was taken.
struct Offer {
  std::atomic<bool> is_open;
  OfferedFile file;
};

struct LoanBoard {
  std::atomic<Lender> lender;
  // Requests for a commit are numbered. The result is that of the last one that was served.
  std::atomic<uint64_t> requested;
  std::atomic<uint64_t> served;
  std::atomic<long> result;
  os::Event news;
  std::array<std::atomic<uint32_t>, store::kFileSegments> writers;
  std::array<Offer, store::kFileSegments> offers;
  // The owner's file_segments(), as of the last offer.
  std::array<FileSegment, store::kFileSegments> places;
  size_t place_count;

  Offer& offer_of(SegmentId segment) { return offers[segment - store::kFirstFileSegment]; }
  // Not 0 once a child may have written to the segment, until all have gone.
  std::atomic<uint32_t>& writers_of(SegmentId segment) { return writers[segment - store::kFirstFileSegment]; }
};

// The bytes that are locked. Borrowers also lock the one that has each segment's number.
constexpr off_t kLendersByte = 0;
constexpr off_t kTurnByte = 1;
// Both take a command of fcntl. The first returns 0 or an error.
long lock_byte(const os::File& file, int command, short type, off_t byte);
bool is_locked_by_others(off_t byte);

// With private pages: a segment as the log has it, without what children have written since.
constexpr size_t file_offset_of_logged(SegmentId segment) {
  return file_offset_of_segment(segment + store::kFileSegments);
}
constexpr size_t kBoardOffset = file_offset_of_logged(store::kSegmentLimit);
static_assert(kBoardOffset + kBoardZone.size() <= kWorkingFileSize);

// Both map it for the calling thread if need be. The second is the rest of it, for file_proxies.cpp.
LoanBoard& loan_board();
ByteRange room_for_file_proxies();
// In a forked child.
void unmap_loan_board();

}  // namespace nv::commit

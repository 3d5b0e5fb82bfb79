// What the store's owner and the children that have borrowed its files' segments all see. For the files of
// this folder.
//
// It lies in the working copy's file. Locks on bytes of that file tell who is still there, since the kernel
// releases them however a process ends.
#pragma once

#include "commit/segments/extents.h"
#include "features/files/segments.h"
#include "features/files/sharing/sharing.h"
#include "os/futex.h"

namespace nv::files {

enum class Lender : uint32_t {
  kStays,
  kIsLeaving,  // Its last commit may have been taken.
  kHasLeft,    // It has written the files back, and their records and checksums here say so.
};

// A segment that a child may borrow although it was forked before that was taken.
struct Offer {
  std::atomic<bool> is_open;
  Inode file;
};

struct ControlBlock {
  std::atomic<Lender> lender;
  // Requests for a commit are numbered. The result is that of the last one that was served.
  std::atomic<uint64_t> requested;
  std::atomic<uint64_t> served;
  std::atomic<long> result;
  os::Event news;
  std::array<std::atomic<uint32_t>, kFileSegments> writers;
  std::array<Offer, kFileSegments> offers;
  // The owner's file_segments(), as of the last offer.
  std::array<FileSegment, kFileSegments> places;
  size_t place_count;

  Offer& offer_of(SegmentId segment) { return offers[index_of(segment)]; }
  // Not 0 once a child may have written to the segment, until all have gone.
  std::atomic<uint32_t>& writers_of(SegmentId segment) { return writers[index_of(segment)]; }
};

// The bytes that are locked. Borrowers also lock the one that has each segment's number.
constexpr off_t kLendersByte = 0;
constexpr off_t kTurnByte = 1;
// Both take a command of fcntl. The first returns 0 or an error.
long lock_byte(const os::File& file, int command, short type, off_t byte);
bool is_locked_by_others(off_t byte);

// With private pages: a segment as the log has it, without what children have written since.
constexpr size_t file_offset_of_logged(SegmentId segment) {
  return commit::file_offset_of_segment(segment + kFileSegments);
}
constexpr size_t kControlOffset = file_offset_of_logged(store::kSegmentLimit);
static_assert(kControlOffset + kControlZone.size() <= commit::kWorkingFileSize);

// Both map it for the calling thread if need be. The second is the rest of it, for lock_proxies.cpp.
ControlBlock& control_block();
ByteRange room_for_file_proxies();
void unmap_control_block();

// The proxies of locks and the like in mapped files, which children share; see commit/regions/lock_proxies.h.
// The first needs no scope.
void* find_file_proxy(const void* object, uint32_t size, int type);
void drop_file_proxies(ByteRange range);
// Whether a semaphore in a file has another state than the file itself has for it.
bool has_used_semaphores_in_files();

}  // namespace nv::files

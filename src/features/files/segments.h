// Segments for the contents of mapped files. Each lies at the same address in every
// thread, for the rest of the run. It has no allocator's metadata, so the validator never sees it.
//
// The functions here need a RuntimeScope.
#pragma once

#include "commit/segments/segments.h"
#include "features/files/stored/record.h"

namespace nv::files {

using store::SegmentId;

// Other kinds of segment have what lies on both sides.
constexpr ByteRange kFileZone{os::kSegmentZone.begin + 10 * kTiB, os::kSegmentZone.end - 2 * kTiB};
// See sharing/control_block.h.
constexpr ByteRange kControlZone = ByteRange::sized(kFileZone.begin, 8 * kGiB);
// At start-up, in a program that may hold files.
void add_file_segment_kind();

struct FileSegment {
  SegmentId id = 0;
  ByteRange range;
};

// All that follows needs segments to have started. This reads one that an earlier run has left.
void peek_stored_segment(SegmentId segment, ByteRange offsets, void* copy);

// Callers of these two take turns. The segment holds zeros, and has `wanted` bytes if there are addresses for
// them. Its id is 0 if there are not even `needed`.
FileSegment take_file_segment(size_t needed, size_t wanted);
// The same for a range that this process or its parent has had. Those of the parent must come in order.
FileSegment take_file_segment_at(ByteRange range);
// Zeroes it, from its first extent on, in a way that no lost region takes back.
void give_file_segment_back(SegmentId segment);

bool is_file_segment_taken(SegmentId segment);
bool is_any_file_segment_taken();
// In a child that borrows one which its owner has taken since the fork. `all` are the owner's.
const FileSegment& adopt_file_segment(std::span<const FileSegment> all, SegmentId segment);

// All that have been taken in this run, by address.
std::span<const FileSegment> file_segments();
// Its place in that list.
constexpr size_t index_of(SegmentId segment) { return segment - kFirstFileSegment; }
// Null if the address is in none.
const FileSegment* file_segment_at(Address address);

// These take addresses within one segment, need no view, and give no memory to holes.
// Reads what has been published.
void peek_file_segment(ByteRange range, void* copy);
// The first part of the range that may hold other than zeros, or an empty range.
ByteRange next_data_in_file_segment(ByteRange range);
// The same, but up to the range's end, which is quicker.
ByteRange from_next_data_in_file_segment(ByteRange range);

// Writes zeros to whole pages, as part of the caller's region.
void clear_in_file_segment(ByteRange range);
// These two change the working copy alone, which is for after the last commit.
void overwrite_file_segment(ByteRange range, const void* bytes);
void punch_file_segment(ByteRange range);

}  // namespace nv::files

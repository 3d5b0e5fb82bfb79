// What the files of the shared policy share.
//
// Each thread's view is write-protected a chunk at a time. The first write to a chunk after a snapshot
// marks it dirty, and saves its contents first if the commit has yet to read them. So the world stops only
// for as long as it takes to relabel the dirty chunks.
#pragma once

#include "commit/shared/shared_policy.h"
#include "commit/working_copy.h"

namespace nv::commit {

constexpr size_t kChunkSize = 256 * kKiB;
constexpr size_t kChunkPages = kChunkSize / kPageSize;
constexpr size_t chunk_number(Address address) { return offset_of(address) / kChunkSize; }
constexpr ByteRange whole_chunks(ByteRange range) {
  return {align_down(range.begin, kChunkSize), align_up(range.end, kChunkSize)};
}

// Before the thread writes to a place.
void mark_dirty(ByteRange range);
// The same for what no thread of the program writes. The flusher may call it.
void mark_dirty_for_others(ByteRange range);
bool is_dirty(Address address);
uint32_t count_snapshots();
// From now on views are left writable, and a snapshot is read whole while the world is stopped.
void note_unprotected();
bool is_protecting();

// Between system calls: makes the thread's next write fault, wherever it is. Returns how many openings that
// has undone, outside segments.
size_t close_shared_view();
// Before the thread writes to a chunk that it has not opened yet.
void note_write();

// The rest is for the thread that commits.
// Whether a snapshot might catch some thread in the middle of an update.
bool is_snapshot_held_up();
// While the world is stopped for a snapshot, and once that is durable.
void end_epoch();
void note_epochs_durable();

size_t count_dirty_chunks(size_t most = SIZE_MAX);
// Those of them that other processes may have written.
size_t count_outside_chunks();
inline bool any_chunk_dirty() { return count_dirty_chunks(1) != 0; }
// While the world is stopped. For a validator, it adds the metadata on the dirty chunks, which come last.
// Dirty chunks that hold no block go to `vacant` instead, and are not read.
void freeze_chunks(os::Array<Address>& frozen, os::Array<Address>& vacant);
// Within a chunk. Returns false unless that is frozen.
bool peek_frozen(ByteRange range, void* to);
// Reads a frozen chunk as it was, which thaws it. With `may_skip`, returns false instead if it was a hole.
bool read_frozen(Address chunk, std::span<Page, kChunkPages> pages, bool may_skip);

}  // namespace nv::commit

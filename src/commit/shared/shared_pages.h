// The shared page policy: threads write the working copy itself, and a group commit snapshots it.
//
// Each thread's view is write-protected a chunk at a time. The first write to a chunk after a snapshot
// marks it dirty, and saves its contents first if the commit has yet to read them. So the world stops only
// for as long as it takes to relabel the dirty chunks.
#pragma once

#include "commit/state.h"

namespace nv::commit {

constexpr size_t kChunkSize = 256 * kKiB;
constexpr size_t kChunkPages = kChunkSize / kPageSize;

void shared_fault(Address address);
// After a fault that has opened a chunk.
void populate_if_filling(Address address);
void begin_shared_buffers();
void open_shared_buffer(ByteRange range, Access access);
void open_all_chunks();
// What the kernel may still be writing while the thread sleeps through a snapshot.
void remember_buffer(ByteRange range);
// These three take addresses of any area, which must have been loaded.
void mark_dirty(ByteRange range);
void write_shared_word(Address address, uint64_t word);
void discard_shared(ByteRange range);
// As mark_dirty(), for what no thread of the program writes. The flusher may call it.
void mark_dirty_for_others(ByteRange range);
// Writes pages that were filled before the store was attached.
void adopt_shared(PageIndex first, std::span<const Page> pages);
// After a world stop.
void resume_shared();
// Between system calls: makes the thread's next write fault, wherever it is. Returns how many openings that
// has undone, outside segments.
size_t close_shared_view();
// After the thread's restrictions have changed.
void protect_shared_view();

// From now on views are left writable, and a snapshot is read whole while the world is stopped.
void stop_protecting();
bool is_protecting();

// The rest is for the thread that commits.
size_t count_dirty_chunks(size_t most = SIZE_MAX);
inline bool any_chunk_dirty() { return count_dirty_chunks(1) != 0; }
// While the world is stopped. For a validator, it adds the metadata on the dirty chunks, which come last.
void freeze_chunks(os::Array<Address>& frozen);
// Within a chunk. Returns false unless that is frozen.
bool peek_frozen(ByteRange range, void* to);
// Reads a frozen chunk as it was, which thaws it. With `may_skip`, returns false instead if it was a hole.
bool read_frozen(Address chunk, std::span<Page, kChunkPages> pages, bool may_skip);

void reset_shared_pages();

}  // namespace nv::commit

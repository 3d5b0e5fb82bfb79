// The heap layer: the persistent allocators, names, and the checks on each commit. This header is the main
// heap's allocator; see also arena.h, names.h and validator.h.
//
// What is allocated is recorded in persistent memory (layout.h). Free lists are volatile, and are rebuilt on
// demand.
//
// Invariant: a freed block passes to another thread only once its free has settled. Until then the thread
// that freed it may reuse it, since whatever recovers the reuse recovers the free.
//
// The functions here are for the program's side of the gate. Those that touch blocks or metadata need a
// RuntimeScope.
#pragma once

#include "heap/layout.h"

namespace nv::heap {

// The layer's part in commit::Client.
void thread_started();
bool thread_exiting();
void settled();
void forked();

// Reads the metadata of a store that has just been attached.
void recover(const store::AreaSizes& sizes);
[[noreturn]] void refuse_metadata(const char* what, Address address);
// How much freed memory is kept for reuse before it goes back to the system and the disk.
void set_retention(size_t bytes);

struct Request {
  size_t size;
  size_t alignment = 16;
  bool zeroed = false;
  BlockState state = BlockState::kAnonymous;
  size_t room = 0;  // To grow in place.
};

// Returns null if there is no room.
void* allocate(const Request& request);

struct Block {
  size_t size;  // All of which may be used.
  BlockState state;
  size_t capacity;
};

// These end the program if the pointer is not a live block's, or its canary is broken.
Block describe(const void* block);
// Frees the block's name too.
void deallocate(void* block);

void set_state(void* block, BlockState state);
// Allocates, and copies what fits of the old block, which stays allocated, only to be freed.
void* move_block(void* block, size_t old_size, const Request& request);

// Whether allocating `size` would give a block as large as this one.
bool is_same_fit(const Block& block, size_t size);
// Returns false if the block has no room. With `zeroed`, what it gains is zero.
bool resize_in_place(void* block, size_t size, bool zeroed);

inline bool owns(const void* pointer) { return kHeapRange.contains(address_of(pointer)); }

}  // namespace nv::heap

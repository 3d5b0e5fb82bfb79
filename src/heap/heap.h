// The heap layer: persistent allocation, names, and the checks on each commit. This header is the heap
// itself; see also arena.h, names.h, validator.h, observers.h and malloc_zones.h.
//
// The heap and the arenas share one allocator (allocator.h) and one kind of cache (thread_cache.h). They
// differ in what is stored. An arena stores the allocator's own table, so its users take turns. The heap
// stores a mark for each block (layout.h), so that regions share no byte, and keeps the table volatile
// (free_lists.h).
//
// Invariant: a freed block passes to another thread only once its free has settled. Until then the thread
// that freed it may reuse it, since whatever recovers the reuse recovers the free.
//
// The functions here are for the program's side of the gate. Those that touch blocks or metadata need a
// RuntimeScope.
#pragma once

#include <string_view>

#include "heap/layout.h"
#include "os/state.h"

namespace nv::heap {

// Call it once, before the first thread or store. Freed memory beyond `retention` bytes goes back to the
// system and the disk.
void start(size_t retention);
// Reads the metadata of a store that has just been attached.
void recover(const store::AreaSizes& sizes);
// Instead of that, for a program that only reads: takes in whole pages of the spans' or the names' records,
// at first and whenever they have changed.
void follow_records(ByteRange pages);
[[noreturn]] void refuse_metadata(const char* what, Address address);

struct Request {
  size_t size;
  size_t alignment = 16;
  bool zeroed = false;
  BlockState state = BlockState::kAnonymous;
  size_t room = 0;  // To grow in place.
};

// Returns null if there is no room.
void* allocate(const Request& request);
// Makes any slab that the thread's next two blocks need, if they have these sizes.
void stock(size_t size, size_t other_size);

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

// Resizes the block in place if it `may_stay` and has room, and else moves it. It keeps its state, owner and
// name. With `zeroed`, what it gains is zero. Returns null, and leaves the block alone, if there is no room.
void* reallocate(void* block, const Block& old, bool may_stay, Request request);
// Room to grow costs only addresses, and keeps growth in small steps from copying each time.
constexpr size_t room_to_grow(size_t old_size, size_t size) {
  return size > old_size && size > kLargestSmall && size < kTiB / 4 ? size / 2 : 0;
}
// Whether allocating `size` would give a block as large as this one.
bool is_same_fit(const Block& block, size_t size);

// Whose each block is, so that a program which starts afresh frees only its own. See store::Usage.
struct Owners {
  store::Owner own =
      store::kNoOwner;  // Of the blocks that this run allocates. One that moves keeps its owner.
  store::Owner last = store::kNoOwner;  // The highest that a valid mark has in this store.
};
NV_EXTERN Owners owners;

// Both take a live block.
store::Owner owner_of(const void* block);
void set_owner(void* block, store::Owner owner);

// Frees that owner's blocks, with their names. An object for whose name `stays` holds loses its owner
// instead. No other thread may be using the heap.
void free_all_of(store::Owner owner, bool (*stays)(std::string_view name));

inline bool owns(const void* pointer) { return kHeapRange.contains(address_of(pointer)); }

}  // namespace nv::heap

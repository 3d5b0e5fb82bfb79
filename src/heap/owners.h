// Whose each block is, so that a program which starts afresh frees only its own. See store::Usage.
#pragma once

#include <string_view>

#include "heap/layout.h"
#include "os/state.h"

namespace nv::heap {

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

}  // namespace nv::heap

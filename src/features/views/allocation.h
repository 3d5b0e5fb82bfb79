// Allocating in domains, and sending malloc there. These need no scope.
#pragma once

#include <atomic>

#include "commit/segments/restrictions.h"
#include "features/views/ids.h"
#include "features/views/views.h"
#include "heap/heap.h"

namespace nv::views {

// For each thread: whether its malloc must ask route().
NV_EXTERN bool routes_malloc;

// The domain for a malloc whose return address lies in this slot of the stack, or kNoDomain.
DomainId route(const Address* return_slot);

// Both set errno if they return null.
void* allocate(DomainId domain, const heap::Request& request);
void* find_root(DomainId domain, size_t size);

// kNoDomain if it lies in none.
DomainId find_domain(const void* pointer);
[[gnu::always_inline]] inline bool owns(const void* pointer) {
  if (!started) return false;
  return os::kDomainZone.contains(address_of(pointer)) ||
         (commit::has_secrets.load(std::memory_order_relaxed) && find_domain(pointer) != kNoDomain);
}

// For blocks that owns() knows. Without kAllocate, these are denied accesses. They end the program if the
// block is not live.
void deallocate(void* block, bool scrub = false);
void* reallocate(void* block, size_t size);
size_t usable_size(const void* block);
// For a block of a persistent domain, with kAllocate.
bool is_live_block(const void* block);

// These return 0 or a negated errno value.
long check_privileges(long domain, Privileges needed);
long use_domain(long domain);

// The rest is for this folder. The first is for a thread that has started or changed its view, and the second
// for one that is about to leave it.
void choose_route();
void leave_route();
// In a new process, whose creator still has these blocks.
void forget_cached_blocks();

}  // namespace nv::views

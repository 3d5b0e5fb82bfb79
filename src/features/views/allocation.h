// Allocating in domains, and sending malloc there. These need no scope.
#pragma once

#include "features/views/ids.h"
#include "heap/malloc_zones.h"

namespace nv::views {

// The domains, as malloc and free see them.
heap::MallocZone& malloc_zone();
inline bool owns(const void* pointer) { return heap::zone_of(pointer) == &malloc_zone(); }

// Both set errno if they return null.
void* allocate(DomainId domain, const heap::Request& request);
void* find_root(DomainId domain, size_t size);

// kNoDomain if it lies in none.
DomainId find_domain(const void* pointer);

// For a block that owns() knows. Without kAllocate, it is a denied access. It ends the program if the block
// is not live.
void scrub_and_deallocate(void* block);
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

// Keeping the threads' address spaces alike.
//
// Additions travel lazily: a thread applies them when it faults or enters the gate. A removal of access has
// reached every running thread before its call returns, and a sleeping thread applies it before it runs
// again.
#pragma once

#include <atomic>

#include "process/zone_owner.h"

namespace nv::process {

// Whether a layer above has memory in os::kPersistentZone that the kernel cannot simply use.
NV_EXTERN std::atomic<bool> zone_in_use;
[[gnu::always_inline]] inline bool is_in_zone(Address address) {
  return os::kPersistentZone.contains(address) ||
         (os::kSegmentZone.contains(address) && segment_server.load(std::memory_order_relaxed) != nullptr);
}
inline bool overlaps_segments(ByteRange range) {
  return segment_server != nullptr && range.overlaps(os::kSegmentZone);
}
// Whether some writable private file mapping is still read-only, to spare copying it.
NV_EXTERN std::atomic<bool> has_deferred_writes;

// Applies the changes that other threads have made. Returns whether there were any.
bool catch_up_mappings();

// At a safepoint, once the thread has applied all that world_changes counted.
void note_safepoint(uint64_t changes);

// Returns once every live thread, asleep or not, has applied them all.
void spread_mappings();
// The same, and the processes of exited threads have let go of what has been unmapped.
void end_stale_mappings();

// Makes such mappings really writable in the range. Returns whether there were any.
bool allow_deferred_writes(ByteRange range);

// For a fault just below the main thread's stack. Returns whether the stack has grown over the address.
bool grow_main_stack(Address address);

// For a layer above that has mapped its memory anew: repeats what the program did to it with mprotect, mlock
// and madvise.
void repeat_protections();
// The first part of that layer's memory, from `from`, to which the program did so before the runtime woke.
ByteRange next_protected(Address from);

// Zeroed, sparse memory that all threads share and a forked child copies, whether or not the runtime is
// awake. `address` is 0, or a place that must be free. Returns the address or an error.
long map_shared(Address address, size_t size);
// For such memory that nobody has used, while the runtime is awake.
void unmap_shared(ByteRange range);
// Gives the pages of such memory back, so that they read as zeros.
void discard_shared(ByteRange range);

// For a heap above. Whether the kernel would grant a block of this size, as vm.overcommit_memory says.
bool may_allocate(size_t size);
// How much of the heap the program has been given, or is about to be.
void note_heap_size(size_t size);
// Locks memory that the heap has grown by, if mlockall asks for that. Returns false if the limit forbids it.
bool lock_new_heap(ByteRange range);
// A block that the C library would have unmapped has been freed, which ends its lock and its advice.
void forget_advice(ByteRange block);

// For patching: whether the range is executable, read-only, and each thread's own copy of a file.
bool is_private_code(ByteRange range);
// Shared memory that is executable and that only write_code() changes. Returns 0 if there is none to be had.
Address map_code_near(Address near, size_t size);
// The same at exactly this address.
bool map_code_at(Address address, size_t size);
bool write_code(Address address, const void* bytes, size_t size);

}  // namespace nv::process

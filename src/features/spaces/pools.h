// The table of pools, and creating, opening and destroying them and their objects. See also attachments.h.
#pragma once

#include <array>
#include <atomic>

#include "commit/segments/segments.h"
#include "features/spaces/layout.h"
#include "os/futex.h"
#include "os/state.h"
#include "store/error.h"

namespace nv::spaces {

// In cycles of os::cycles().
struct Exposure {
  uint64_t first_opened;
  uint64_t since;  // Of the window that is open.
  uint64_t attached;
  uint64_t longest;
  uint64_t windows;
  uint64_t overruns;
  uint64_t bound;  // 0 for none.
  std::atomic<uint64_t> due;
};

// One for each id, whether or not there is such a pool.
struct Pool {
  static constexpr size_t kLongestName = 255;

  size_t size;
  uint32_t opens;
  pid_t creator;     // The thread, if it was in this run.
  uint32_t holders;  // Threads that have attached it, those of them that may write, and others that show it.
  uint32_t writers;
  uint32_t guests;
  std::atomic<Address> address;  // 0 while it is detached.
  Address last_address;
  std::atomic<bool> has_key;
  Exposure exposure;
  char name[kLongestName + 1];

  SegmentId segment() const;
  // Carries its making to the other threads that use it, which need not have looked its name up.
  commit::Key key_of_making() const { return commit::key_in_segment(segment(), 2); }
  heap::Arena arena() const { return pool_arena(address, size); }
  // With its metadata.
  size_t total_size() const { return pool_arena(0, size).data().end; }
};

struct Pools {
  os::Lock lock;         // Guards the pools and their attachments. Its holder must not touch a segment.
  os::Lock naming_lock;  // Held to create, open and destroy. It comes before the other.
  Pool* table;
  SegmentId highest;
  SegmentId last_created;
  os::Event window_closed;
  // Whether this is a forked child of a program that had spaces and pools, and has yet to inherit them.
  bool is_forked;
  SegmentId parents_highest;
  // For each pool, its address less the start of kVoidZone, or 0 while it is detached.
  std::array<std::atomic<Address>, kMaxPools> places;

  void set_aside();
  void inherit();
};
NV_EXTERN Pools pools;
inline SegmentId Pool::segment() const { return static_cast<SegmentId>(this - pools.table); }

// A pool that a thread shows; see attachments.h.
struct Holding {
  Pool* pool;
  uint32_t depth;        // 0 for a guest.
  uint32_t write_depth;  // That of the first attachment that allows writing, or 0.
};

struct OwnPools {
  os::Array<Holding> holdings;
  SegmentId last_reached;  // Where to look first for the pool that has an address.
  bool has_created;

  // A new process does not get the array's memory.
  void forget_holdings() { holdings = {}; }
};
NV_EXTERN OwnPools own_pools;

// Both return its segment.
long create_pool(std::string_view name, size_t size);
long open_pool(std::string_view name);

// The named object that stands for the open pool with this handle, or null if it is no such handle.
const void* find_entry_of_pool(const void* handle);
long close_pool(Pool& pool);
long destroy_pool(std::string_view name);

// For a pool that is open. Three of them return an id through `object`.
long allocate_in_pool(Pool& pool, size_t size, ObjectId& object);
long find_pool_root(Pool& pool, size_t size, ObjectId& object);
long free_in_pool(ObjectId object);
long identify(Address address, ObjectId& object);

// For this folder.
const commit::SegmentKind& pool_kind();
ByteRange zone_for_attaching();
bool reserve_pools(store::Error& error);
void define_pool(const PoolRecord& record);
void close_unmade_pools();
// In a reader: whether the writer has destroyed the open pool.
bool is_gone(const Pool& pool);

}  // namespace nv::spaces

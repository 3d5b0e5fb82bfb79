// Changing the address space, for the files of this layer.
#pragma once

#include "os/files/file.h"
#include "os/immortal.h"
#include "os/state.h"
#include "process/memory/mapping_table.h"
#include "process/threads.h"

namespace nv::process {

// The backing of all private writable memory, at offsets equal to addresses. It has holes wherever no entry
// of the table uses it.
NV_EXTERN os::Immortal<os::File> memfd;
NV_EXTERN MappingTable mappings;

// Whether a removal must reach the other threads before the call returns.
enum class Removal : uint8_t {
  kStrict,
  // The C library is freeing memory, which no correct program touches again. It is enough that threads unmap
  // it before the addresses come to hold something else.
  kLazy,
};

// Holds the table's lock, with the calling thread up to date. Its end waits for the threads that must follow.
// The caller makes each change in its own process first, so the kernel does the checking.
class AddressSpaceChange : os::Pinned {
 public:
  AddressSpaceChange();
  ~AddressSpaceChange();

  // Records that the range now holds `mapping`, and frees what the memfd held there unless `keep_contents`.
  void record(Mapping mapping, Removal removal = Removal::kStrict, bool keep_contents = false);
  // `wanted` is the entry with other protection.
  void record_protection(Mapping& entry, const Mapping& wanted);
  // The entry is no longer withheld. This waits for no thread, so the caller may hold any lock.
  void record_arrival(Mapping& entry);
  // The entry keeps its place in the table, so this may be called in a loop over entries.
  void record_advice(Mapping& entry, const Advice& wanted);
  // Whatever the calling thread maps next may be used at once by threads that still have something else
  // there.
  void await_lazy_removals();
  // Waits until every thread, asleep or not, has applied this change.
  void await_everyone() { everyone_ = true; }

 private:
  uint64_t stamp(ByteRange range);

  uint64_t awaited_ = 0;
  bool everyone_ = false;
  bool first_process_ = false;
  bool gives_access_ = false;
  bool has_replaced_file_ = false;
};

// Whether the calling thread is inside one.
bool holds_table_lock();

// Returns once those threads, asleep or not, have applied the change with that stamp.
void await_chosen_threads(uint64_t stamp, bool (*is_chosen)(const Thread&), size_t among_first = kMaxThreads);

// Returns once the main thread, asleep or not, has been through a safepoint.
void await_main_safepoint();

// The pages of per-thread state, which the table leaves out.
ByteRange per_thread_globals();

// Adds an entry to the totals that are kept beside the table. An AddressSpaceChange does that by itself.
void count_entry(const Mapping& mapping);

// Maps the entry in the calling process, with its advice. Returns the address or an error.
long apply_mapping(const Mapping& mapping);

// In a new thread: makes the guard of the stack that holds this pointer real, and takes the memory locks,
// which a new process does not inherit.
void guard_stack(Address pointer);

// The oldest change that some thread has yet to apply, less one.
uint64_t seen_by_everyone();
uint64_t own_mappings_seen();

// Copies what a mapping of the calling process holds into the memfd, leaving out pages of zeros.
long copy_into_memfd(ByteRange range, Address to, bool anonymous);

// Moves copy-on-write file pages into the memfd, where writes to them reach every thread: those that the
// program may write, or all of them.
bool move_into_memfd(ByteRange range);
void move_all_into_memfd(ByteRange range);

// In a forked child, whose copy of the table was made with the lock held.
void unlock_copied_table();

}  // namespace nv::process

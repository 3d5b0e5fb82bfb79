// A page policy: how threads see persistent memory, how their writes are found, and when those are logged.
//
// Each policy has a folder, and only runtime/persistence_choice.cpp names one. The defaults here are what
// happens without a store, where persistent addresses hold ordinary memory. A policy that logs at each
// release derives from ReleasePolicy in regions/release_policy.h, which does all that follows from
// dependence.
//
// A policy object has no state. Unless it says otherwise, an operation runs on the thread that it concerns,
// in the gate or a RuntimeScope. A "place" is a range of the store's addresses, in an area or an extent, and
// has been loaded.
#pragma once

#include <span>
#include <string_view>

#include "config/counters.h"
#include "os/state.h"
#include "os/text.h"
#include "process/process.h"
#include "snapshot/scheduler.h"
#include "store/extents.h"
#include "store/log/change.h"

namespace nv::commit {

// Objects that carry dependence are known by their addresses. Keys with the top bit set are the heap's.
using Key = uint64_t;
constexpr Key kNoKey = 0;

// What a release does to the thread's region.
enum class Then : uint8_t {
  kStaysOpen,   // What is published counts only if a later release ends the region.
  kEndsIfSeen,  // The same, or as soon as another thread acquires it.
  kEnds,
};

struct Reached;

// Plain data, so that hot paths can test it without a call.
struct PolicyTraits {
  std::string_view name;
  // Each thread logs its own writes as it releases. Otherwise the flusher logs snapshots of all threads'.
  bool logs_releases = false;
  // Views are copy-on-write, so a thread may miss what others write until it acquires.
  bool has_private_views = false;
  // The program's own stores go to the working copy's writable mapping, so no key can protect that.
  bool writes_through_alias = false;
  // Nothing that a region has opened serves a write after it, so SegmentKind::opening() misses none of those.
  bool notices_unlocked_writes = false;
  bool can_abort = false;
};

class PagePolicy : public PolicyTraits {
 public:
  using Access = process::Access;
  using Page = store::Page;
  using PageIndex = store::PageIndex;
  using Thread = process::Thread;

  // Attaching a store.
  // From the program's side of the gate: loads what the policy needs, or says what is missing.
  virtual bool load_libraries(os::Text& /*reason*/) const { return true; }
  // Once the first view is mapped.
  virtual void start() const {}
  // Writes pages that were filled before, as the calling thread's work.
  virtual void adopt(PageIndex /*first*/, std::span<const Page> /*pages*/) const {}
  // The working copy has been given a page whose checksum is `sum`, and the store's is `stored_sum`.
  virtual void adopt_copy(PageIndex /*index*/, const Page& /*page*/, uint64_t /*sum*/,
                          uint64_t /*stored_sum*/) const {}
  // The 256 KiB from that page have been loaded, or never will be. It may run on the flusher.
  virtual void piece_loaded(PageIndex /*first*/) const {}

  // The thread's view.
  // Maps it, and calls finish_view().
  virtual void map_view() const;
  // Gives it its resting protection, after the thread's restrictions have changed.
  virtual void protect_view() const;
  // After each stop of the world.
  virtual void resumed() const {}
  // At a safepoint, when another thread may have asked something of this one.
  virtual void follow() const {}
  // Applies what only this thread can see to a copy of the working copy's range.
  virtual void overlay_own_changes(ByteRange /*range*/, std::byte* /*copy*/) const {}

  // Finding writes.
  // Returns whether the access can now be tried again.
  virtual bool fault(Address /*address*/, Access /*access*/) const { return false; }
  // Before a system call's buffers, and for each that it may write, in whole and readable pages.
  virtual void begin_buffers() const {}
  virtual void open_buffer(ByteRange /*range*/) const {}
  // After the call, if opening a buffer has set `holds_buffers`.
  virtual void end_buffers() const {}
  // The call may follow pointers that the gate cannot see.
  virtual void open_everything() const {}
  // Ends the program if the kernel cannot wait on that word.
  virtual void check_futex(Address /*word*/) const {}
  // The range, or all memory if it is empty, will be used in a way that page faults cannot serve. Refuses by
  // name what it cannot allow.
  virtual void allow_raw_use(ByteRange /*range*/, const char* /*use*/) const {}
  virtual bool has_raw_ranges() const { return false; }
  // Whether what the thread writes now is loose: any thread may log it, apart from this one's regions.
  virtual bool is_writing_loosely() const { return false; }

  // Writing without a fault.
  // nvwrite(), to a place that is readable. Only a policy with private views is asked.
  virtual void write(ByteRange /*place*/, const std::byte* /*bytes*/) const {}
  // A word of the runtime's own, which is recovered whatever becomes of the thread's region.
  virtual void write_word(Address place, uint64_t word) const;
  // As commit::discard(), for a range of the heap, and for a place.
  virtual void discard(ByteRange range) const;
  virtual void discard_loaded(ByteRange place) const;

  // Segments; see segments/segment_access.h.
  // As fault() for a write, and as open_buffer(). The range is readable.
  virtual bool open_in_segment(const Reached& /*reached*/) const { return false; }
  virtual void open_buffer_in_segment(const Reached& /*reached*/) const {}
  // Before a view that was written moves: publishes the thread's changes, and closes that segment's pages.
  // With `may_end`, the thread is between two steps of its own choosing.
  virtual void close_segment(store::SegmentId /*segment*/, bool /*may_end*/) const {}
  // Before a segment's working copy moves, and its view does not.
  virtual void moving_working_copy() const {}
  // Whether a fault has interrupted the policy's own work, so that no page may close.
  virtual bool is_using_open_pages() const { return false; }
  // Before the thread's restrictions change: gives up every copy of persistent bytes that it holds. What it
  // has written stays part of its region.
  virtual void drop_copies(bool /*loses_right_to_write*/) const {}

  // Segments whose working copy other processes write; see write_observer.h.
  // They may have written to any of its extents. It may run on the flusher.
  virtual void written_outside(store::SegmentId /*segment*/) const {}
  // Makes the next refresh() look at such pages, though no merge has changed them.
  virtual void expect_outside_writes(bool (* /*is_such*/)(PageIndex)) const {}
  // These two are for logging what has changed in such a working copy, which may show the threads' own stores
  // before any record has them. They need the log's lock, and may run on the flusher. The first takes out of
  // a difference what those threads will log, and returns the lines that are left.
  virtual uint64_t leave_out_unlogged(PageIndex /*page*/, uint64_t lines, store::ByteMasks& /*masks*/) const {
    return lines;
  }
  // Before the rest goes into a record of the key's region.
  virtual void logging_outside_writes(std::span<const std::byte> /*changes*/, Key /*key*/) const {}
  // On the flusher: commits now, and returns what sync() would. A policy that takes no snapshot first calls
  // `log`, which logs those writes and returns false if an open region is in their way.
  virtual long commit_on_flusher(config::Counters& /*counters*/, bool (* /*log*/)()) const { return 0; }

  // Taking writes back. A savepoint may be older than the store, so those are the planned policy's.
  virtual void drop_changes(ByteRange /*range*/) const {}
  virtual bool zero_changes(ByteRange /*range*/) const { return false; }
  virtual void push_savepoint() const {}
  virtual void pop_savepoint() const {}
  virtual void drop_savepoints() const {}
  virtual const char* roll_back() const { return nullptr; }

  // Threads. The second is the planned policy's too, and `reused` says that the process has an earlier
  // thread's view. The third follows the thread's last release.
  virtual void thread_spawning(process::ThreadIndex /*child*/) const {}
  virtual void thread_started(bool /*reused*/) const {}
  virtual void thread_ended() const {}

  // Releasing and acquiring.
  // Publishes the thread's writes, and makes the key carry what the thread depends on.
  virtual void release(Key /*key*/, Then /*then*/) const {}
  virtual void begin_naming() const {}
  // The same as release() without looking for further writes.
  virtual void pass_dependence(Key /*key*/) const {}
  // Before a system call that can wake another thread.
  virtual void release_for_call(const process::Call& /*call*/) const {}
  // After a region has ended, with no scope. Does what needs no other thread, and returns false if
  // SYNC=unlock has yet to be served.
  virtual bool finish_release() const { return true; }
  // Makes the thread see all that has been published.
  virtual void refresh() const {}

  // Telling what an open region has written; see regions/region_starts.cpp.
  // With no scope. Returns whether a look would tell more.
  virtual bool region_started() const;
  // Returns what the look will cost later.
  virtual Duration look_at_region_start() const { return 0ns; }
  // Whether the region is known to have written nothing.
  virtual bool is_region_empty() const { return false; }
  // Whether writes from before the region may be lost with it.
  virtual bool may_hold_earlier_writes() const { return false; }
  // See regions/abandoned.h: the thread is dying in its region; and its region repairs such an update.
  virtual void abandon_region() const {}
  virtual void join_abandoned_region(bool /*is_last_repair*/) const {}

  // Waiting for durability, outside regions and with no scope. Those that return a number give 0, -EBUSY if
  // open regions were in the way, or the log's error.
  // nvsync().
  virtual long sync() const { return 0; }
  // The same in silence, after a release. With `hastens`, it is worth holding new regions back.
  virtual long try_to_sync(Duration /*patience*/, bool /*hastens*/) const { return 0; }
  // For work that is finished, but that its release has not logged. The second does not wait.
  virtual long log_finished_work(Duration /*patience*/) const { return 0; }
  virtual void ask_for_commit() const {}
  // Now and then, while the thread waits. Its work no longer waits for what others have left alone for so
  // long.
  virtual void keep_waiting(Duration /*quiet*/) const {}
  // Whether the calling thread's work waits for that thread's open region, or for an abandoned one.
  virtual bool awaits(const Thread& /*thread*/) const { return false; }
  virtual bool awaits_repair() const { return false; }

  // The last commit; see regions/endings.cpp.
  // Whether finished work is lost if that thread's region stays open, and the reason.
  virtual bool is_in_the_way(const Thread& /*thread*/) const { return false; }
  virtual std::string_view why_in_the_way() const { return {}; }
  // Whether the calling thread's own region makes it pointless to wait for others.
  virtual bool is_waiting_hopeless() const { return false; }
  virtual void commit_stopped_world() const {}

  // On the flusher.
  // Returns the shortest interval between calls of the next.
  virtual Duration start_flushing() const { return 0ns; }
  // Returns false if it has put that off.
  virtual bool make_durable(config::Counters& /*counters*/, snapshot::Scheduler& /*scheduler*/) const {
    return true;
  }
  // Whether it is due now, because a thread has asked.
  virtual bool is_commit_wanted() const { return false; }
  // On any thread: whether something could be durable, and is not.
  virtual bool is_behind() const { return false; }

 protected:
  constexpr explicit PagePolicy(PolicyTraits traits) : PolicyTraits(traits) {}
  ~PagePolicy() = default;
};

class NoPolicy final : public PagePolicy {
 public:
  constexpr NoPolicy() : PagePolicy({.name = "none"}) {}
};
NV_EXTERN const NoPolicy kNoPolicy;

}  // namespace nv::commit

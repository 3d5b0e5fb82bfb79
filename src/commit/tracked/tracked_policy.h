// Tracked pages: every thread reads the one working copy, and each store is found where it happens.
//
// A view is shared and read-only. A store faults once, and from then on runs in a stub (process/stores),
// which notes its bytes in the thread's ledger (ledger.h) and writes through the working copy's own mapping.
// Stores that are dense, or that no stub can run, and the kernel's, open whole pages instead (dense_pages.h).
// A release logs what the noted bytes hold by then (records.h). Threads can hand data over with no call that
// shows it, so more depends on what than the calls say (ordering.h, loose_writes.h).
//
// Invariants:
//   - A byte is noted, or its page is open, before it changes.
//   - Values are read for the log with the log's lock, or after taking a time in a lane. So the last
//     record of a byte has its last value.
//   - An open page's twin has no byte that is older than the log's.
#pragma once

#include "commit/regions/release_policy.h"

namespace nv::commit {

class TrackedPolicy final : public ReleasePolicy {
 public:
  constexpr TrackedPolicy()
      : ReleasePolicy({.name = "tracked",
                       .logs_releases = true,
                       .writes_through_alias = true,
                       .notices_unlocked_writes = true,
                       .can_abort = true}) {}

  // tracked_view.cpp
  bool load_libraries(os::Text& reason) const override;
  void adopt(PageIndex first, std::span<const Page> pages) const override;
  void adopt_copy(PageIndex index, const Page& page, uint64_t sum, uint64_t stored_sum) const override;
  void map_view() const override;
  void protect_view() const override;
  void map_directly(ByteRange range) const override;
  bool fault(Address address, Access access) const override;
  void begin_buffers() const override;
  void open_buffer(ByteRange range) const override;
  void end_buffers() const override;
  bool open_in_segment(const Reached& reached) const override;
  void open_buffer_in_segment(const Reached& reached) const override;
  void close_segment(store::SegmentId segment, bool may_end) const override;
  void moving_working_copy() const override;
  bool is_using_open_pages() const override;
  void drop_copies(bool loses_right_to_write) const override;
  void page_discarded(PageIndex page) const override;
  void drop_changes(ByteRange range) const override;
  bool zero_changes(ByteRange range) const override;

  // tracked_undo.cpp
  void push_savepoint() const override;
  void pop_savepoint() const override;
  void drop_savepoints() const override;
  void give_up_unpublished() const override;
  void undo(std::span<const store::Change*> old_bytes) const override;
  bool has_shared_words() const override;

  // tracked_releases.cpp
  void start() const override;
  void thread_started(bool reused) const override;
  void thread_ended() const override;
  void release(Key key, Then then) const override;
  void begin_naming() const override;
  void pass_dependence(Key key) const override;
  void spill() const override;
  void follow() const override;
  bool region_started() const override;
  bool is_region_empty() const override;
  bool may_hold_earlier_writes() const override;
  void join_abandoned_region(bool is_last_repair) const override;

  // outside_writes.cpp
  bool is_writing_loosely() const override;
  uint64_t leave_out_unlogged(PageIndex page, uint64_t lines, store::ByteMasks& masks) const override;
  void logging_outside_writes(std::span<const std::byte> changes, Key key) const override;

  // ordering.cpp
  void keep_waiting(Duration quiet) const override;
  bool awaits(const Thread& thread) const override;
  bool is_in_the_way(const Thread& thread) const override;
  bool make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const override;
};
NV_EXTERN const TrackedPolicy kTrackedPolicy;

}  // namespace nv::commit

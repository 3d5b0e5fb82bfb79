// What all policies that log at each release have in common: a region is durable once the log is synced and
// every region that it depends on has ended.
//
// A derived policy finds the thread's changes, and gives them to region_log. It keeps process::kReleases in
// the thread's interest while a release would have anything to do.
#pragma once

#include "commit/regions/region_log.h"

namespace nv::commit {

class ReleasePolicy : public PagePolicy {
 public:
  void write_word(Address place, uint64_t word) const override;
  void discard(ByteRange range) const override;
  void discard_loaded(ByteRange place) const override;

  // direct_ranges.cpp
  void resumed() const override;
  void allow_raw_use(ByteRange range, const char* use) const override;
  bool has_raw_ranges() const override;

  // undo_log.cpp
  void push_savepoint() const override;
  void pop_savepoint() const override;
  void drop_savepoints() const override;
  const char* roll_back() const override;

  void thread_spawning(process::ThreadIndex child) const override;
  void thread_started(bool reused) const override;
  void thread_ended() const override;

  void release_for_call(const process::Call& call) const override;
  bool finish_release() const override;
  void abandon_region() const override;
  void join_abandoned_region(bool is_last_repair) const override;

  long sync() const override;
  long try_to_sync(Duration patience, bool hastens) const override;
  bool awaits(const Thread& thread) const override;
  bool awaits_repair() const override;

  bool is_in_the_way(const Thread& thread) const override;
  std::string_view why_in_the_way() const override { return "it depends on a region that is still open"; }
  void commit_stopped_world() const override;

  long commit_on_flusher(config::Counters& counters, bool (*log)()) const override;
  Duration start_flushing() const override;
  bool make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const override;
  bool is_behind() const override { return !redo_log().is_durable(); }

  // What a derived policy adds.
  // Publishes all changes without ending anything, and closes every page.
  virtual void spill() const = 0;
  // For a roll-back. The first takes back what the thread has not published, or publishes it. The second
  // writes those old bytes back in that order, and publishes them.
  virtual void give_up_unpublished() const = 0;
  virtual void undo(std::span<const store::Change*> old_bytes) const = 0;
  // Whether another thread has used an atomic word that the region has changed.
  virtual bool has_shared_words() const { return false; }

 protected:
  using PagePolicy::PagePolicy;
  ~ReleasePolicy() = default;

  // With the log's lock: the page had data, and is zero now.
  virtual void page_discarded(PageIndex page) const = 0;
  // Makes a range of the view writable for good; see direct_ranges.cpp.
  virtual void map_directly(ByteRange range) const = 0;
  // Those that the calling thread has not mapped, or all of them into a new view.
  void map_direct_ranges(bool new_view) const;
  static bool is_direct(Address address);
  // After a release that ends a region. Returns whether it has told the observers that the thread has
  // settled.
  static bool tell_if_settled();
};

}  // namespace nv::commit

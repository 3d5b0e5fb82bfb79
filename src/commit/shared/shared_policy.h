// Shared pages: threads write the working copy itself, and the flusher logs snapshots of it.
//
// Faults mark chunks dirty (shared_pages.h), and tell which threads have written (writers.cpp). A group
// commit takes a snapshot while none of those is in a region, and logs the pages that have changed
// (group_commit.cpp).
#pragma once

#include "commit/state.h"

namespace nv::commit {

class SharedPolicy final : public PagePolicy {
 public:
  constexpr SharedPolicy() : PagePolicy({.name = "shared"}) {}

  // shared_view.cpp
  void start() const override;
  void adopt(PageIndex first, std::span<const Page> pages) const override;
  void adopt_copy(PageIndex index, const Page& page, uint64_t sum, uint64_t stored_sum) const override;
  void piece_loaded(PageIndex first) const override;
  void protect_view() const override;
  void resumed() const override;
  bool fault(Address address, Access access) const override;
  void begin_buffers() const override;
  void open_buffer(ByteRange range) const override;
  bool open_in_segment(const Reached& reached) const override;
  void open_buffer_in_segment(const Reached& reached) const override;
  void open_everything() const override;
  void allow_raw_use(ByteRange range, const char* use) const override;
  bool has_raw_ranges() const override;
  void write_word(Address place, uint64_t word) const override;
  void discard(ByteRange range) const override;
  void discard_loaded(ByteRange place) const override;

  // writers.cpp
  void thread_started(bool reused) const override;
  void thread_ended() const override;
  bool finish_release() const override;
  bool region_started() const override;
  Duration look_at_region_start() const override;
  bool is_region_empty() const override;
  void join_abandoned_region(bool is_last_repair) const override;
  bool awaits(const Thread& thread) const override;
  bool awaits_repair() const override;
  bool is_in_the_way(const Thread& thread) const override;
  std::string_view why_in_the_way() const override {
    return "shared pages commit nothing while a region is open";
  }
  bool is_waiting_hopeless() const override;

  // group_commit.cpp
  long sync() const override;
  long try_to_sync(Duration patience, bool /*hastens*/) const override { return log_finished_work(patience); }
  long log_finished_work(Duration patience) const override;
  void ask_for_commit() const override;
  void commit_stopped_world() const override;
  long commit_on_flusher(config::Counters& counters, bool (*log)()) const override;
  void written_outside(store::SegmentId segment) const override;
  Duration start_flushing() const override;
  bool make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const override;
  bool is_commit_wanted() const override;
  bool is_behind() const override;
};
NV_EXTERN const SharedPolicy kSharedPolicy;

}  // namespace nv::commit

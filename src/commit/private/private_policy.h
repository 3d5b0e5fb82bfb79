// Private pages: the NVthreads protocol of release and acquire.
//
// Each thread maps the working copy privately and read-only. A write faults, and opens its page with a twin
// (private_view.cpp, open_pages.h). A release compares the open pages with their twins (releases.cpp), and
// logs and merges the bytes that differ (publisher.h). An acquire brings others' merges into the open pages.
#pragma once

#include "commit/regions/release_policy.h"

namespace nv::commit {

class PrivatePolicy final : public ReleasePolicy {
 public:
  constexpr PrivatePolicy()
      : ReleasePolicy(
            {.name = "private", .logs_releases = true, .has_private_views = true, .can_abort = true}) {}

  // private_view.cpp
  void adopt(PageIndex first, std::span<const Page> pages) const override;
  void adopt_copy(PageIndex index, const Page& page, uint64_t sum, uint64_t stored_sum) const override;
  void map_view() const override;
  void protect_view() const override;
  void overlay_own_changes(ByteRange range, std::byte* copy) const override;
  bool fault(Address address, Access access) const override;
  void begin_buffers() const override;
  void open_buffer(ByteRange range) const override;
  bool open_in_segment(const Reached& reached) const override;
  void open_buffer_in_segment(const Reached& reached) const override;
  bool is_using_open_pages() const override;
  void drop_copies(bool loses_right_to_write) const override;
  void write(ByteRange place, const std::byte* bytes) const override;
  void page_discarded(PageIndex page) const override;
  void map_directly(ByteRange range) const override;
  void check_futex(Address word) const override;
  void drop_changes(ByteRange range) const override;
  bool zero_changes(ByteRange range) const override;

  // releases.cpp
  void start() const override;
  void thread_started(bool reused) const override;
  void release(Key key, Then then) const override;
  void pass_dependence(Key key) const override;
  void release_for_call(const process::Call& call) const override;
  void spill() const override;
  void give_up_unpublished() const override;
  void undo(std::span<const store::Change*> old_bytes) const override;
  void close_segment(store::SegmentId segment, bool may_end) const override;
  void refresh() const override;
  void written_outside(store::SegmentId segment) const override;
  void expect_outside_writes(bool (*is_such)(PageIndex)) const override;

  // earlier_writes.cpp
  bool region_started() const override;
  Duration look_at_region_start() const override;
  bool is_region_empty() const override;
  bool may_hold_earlier_writes() const override;
  void join_abandoned_region(bool is_last_repair) const override;
};
NV_EXTERN const PrivatePolicy kPrivatePolicy;

}  // namespace nv::commit

#include "commit/segments/restrictions.h"

#include "commit/private/publisher.h"
#include "commit/private/undo.h"
#include "commit/segments/segment_life.h"
#include "commit/shared/shared_pages.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_PER_THREAD store::Reach log_reach = store::Reach::kMapping;
constinit std::atomic<bool> has_secrets{false};
constinit bool has_seals = false;

namespace {

static_assert(kRestrictionAlignment % kChunkSize == 0);

NV_PER_THREAD std::array<Restriction, kMaxRestrictions> restriction_list{};
NV_PER_THREAD size_t restriction_count = 0;
NV_PER_THREAD std::array<Restriction, kMaxRestrictions> standing{};
NV_PER_THREAD size_t standing_count = 0;
NV_PER_THREAD bool sealed = false;

ByteRange in_working_copy(ByteRange range) {
  return ByteRange::sized(mapped_parts + kPagesOffset + offset_of(range.begin), range.size());
}

// The flusher lives in the main thread's process, and on persistent memory it appends through the mapping.
bool flusher_needs_log() {
  return self.index == process::kMainThread && has_store() && !page_policy->logs_releases &&
         redo_log().on_pmem();
}

void replace_with_nothing(ByteRange range) {
  const long result = os::replace_with_nothing(range);
  if (os::failed(result)) os::fatal("cannot unmap persistent memory to seal a view: ", os::Errno{result});
}

// What the thread has written so far stays part of its region.
void drop_private_copies(std::span<const Restriction> wanted) {
  if (has_view) spill();
  open_pages.release_twins();
  publisher.release_buffers();
  const auto is_new_limit = [](const Restriction& restriction) {
    const auto denied_too = [&](const Restriction& old) {
      return old.range.contains(restriction.range.begin) && (old.protection & PROT_WRITE) == 0;
    };
    return (restriction.protection & PROT_WRITE) == 0 &&
           std::ranges::none_of(restrictions_in(restriction.segment), denied_too);
  };
  if (std::ranges::any_of(wanted, is_new_limit)) undo_log.give_up();
}

}  // namespace

std::span<const Restriction> restrictions() { return {standing.data(), standing_count}; }

std::span<const Restriction> restrictions_in(store::SegmentId segment) {
  const auto all = std::span(restriction_list).first(restriction_count);
  return {std::ranges::lower_bound(all, segment, {}, &Restriction::segment),
          std::ranges::upper_bound(all, segment, {}, &Restriction::segment)};
}

void choose_restrictions() {
  Restriction* end = std::ranges::copy(restrictions_in(0), standing.begin()).out;
  if (window_segment != 0) end = std::ranges::copy(restrictions_in(window_segment), end).out;
  standing_count = end - standing.begin();
}

bool is_sealed() { return sealed; }

bool is_restricted(ByteRange range) {
  return std::ranges::any_of(
      restrictions(), [&](const Restriction& restriction) { return restriction.range.overlaps(range); });
}

bool may_write(Address address) {
  const std::span<const Restriction> all = restrictions();
  const auto next = std::ranges::partition_point(all, [&](auto& each) { return each.range.end <= address; });
  return next == all.end() || address < next->range.begin || (next->protection & PROT_WRITE) != 0;
}

void hide_restricted() {
  for_each_allowance(space, [&](ByteRange part, int allowed) {
    protect(in_working_copy(part), (allowed & PROT_WRITE) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
  });
  const auto denies_writes = [](const Restriction& restriction) {
    return (restriction.protection & PROT_WRITE) == 0;
  };
  const bool hides_log =
      !flusher_needs_log() &&
      std::ranges::any_of(std::span(restriction_list).first(restriction_count), denies_writes);
  if (hides_log) redo_log().stop_buffering();
  protect(log_mapping(), hides_log ? PROT_NONE : PROT_READ | PROT_WRITE);
  log_reach = hides_log ? store::Reach::kHidden : store::Reach::kMapping;
}

void set_restrictions(std::span<const Restriction> wanted) {
  if (page_policy->has_private_views) drop_private_copies(wanted);
  if (restrictions_in(0).size() != restriction_count || (!wanted.empty() && wanted.back().segment != 0))
    unmap_segments(false);
  restriction_count = std::ranges::copy(wanted, restriction_list.begin()).out - restriction_list.begin();
  choose_restrictions();
  self.writable = {};
  if (has_shared_parts) hide_restricted();
  page_policy->protect_view();
}

std::array<os::Text, 2> prepare_for_seals() {
  has_seals = true;
  working_file->fix();
  // Landlock does not cover a memfd, which could be opened again through /proc/self/fd.
  working_file->call(SYS_fchmod, 0);
  if (!has_store()) return {};
  ensure_view();
  // A sealed thread cannot protect its view again for each snapshot.
  allow_raw_use({}, "a seal");
  the_store->fix_descriptors();
  redo_log().stop_buffering();
  return {the_store->mirrors()[0].directory.real_path(), the_store->mirrors()[1].directory.real_path()};
}

void seal_thread() {
  leave_segments();
  set_window(0);
  unmap_segments(true);
  sealed = true;
  if (!has_store()) return;
  page_policy->resumed();
  for (const Restriction& restriction : restrictions()) {
    if (restriction.protection == PROT_NONE) replace_with_nothing(restriction.range);
  }
  replace_with_nothing(in_working_copy(space));
  if (!flusher_needs_log()) replace_with_nothing(log_mapping());
}

void reset_restrictions() {
  restriction_count = standing_count = 0;
  log_reach = store::Reach::kMapping;
}

}  // namespace nv::commit

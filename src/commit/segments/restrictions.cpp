#include "commit/segments/restrictions.h"

#include <optional>

#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"
#include "process/signals/real.h"

namespace nv::commit {

NV_SHARED_STATE(RestrictionFlags, restriction_flags, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(store::Reach, log_reach, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

struct OwnRestrictions {
  size_t count;
  size_t count_in_force;
  SegmentId segment_at_base;
  bool is_confined;
  std::optional<process::SignalSet> mask_before_secrets;
  std::array<Restriction, kMaxRestrictions> list;
  std::array<Restriction, kMaxRestrictions> in_force;

  std::span<const Restriction> all() const { return {list.data(), count}; }
};
// A feature may set new ones in a child before the fates are applied, so lift_restrictions() comes earlier.
NV_THREAD_STATE(OwnRestrictions, own_restrictions, /*fork=*/os::kKept, /*resume=*/os::kKept);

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
  if (os::failed(result))
    os::fatal("cannot unmap persistent memory to confine a thread: ", os::Errno{result});
}

bool newly_denies_writes(const Restriction& restriction) {
  const auto denied_too = [&](const Restriction& old) {
    return old.range.contains(restriction.range.begin) && old.denies_writes();
  };
  return restriction.denies_writes() &&
         std::ranges::none_of(restrictions_in(restriction.segment), denied_too);
}

// They come back at their next use, with the restrictions that they then have.
void unmap_restricted_segments() {
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.segment != 0 && !restrictions_in(mapping.segment).empty()) remove_mapping(mapping);
  }
}

// Building and appending a record takes less than this.
[[gnu::noinline]] void wipe_stack_below() {
  std::byte frames[16 * kKiB];
  explicit_bzero(frames, sizeof frames);
}

}  // namespace

std::span<const Restriction> restrictions() {
  return {own_restrictions.in_force.data(), own_restrictions.count_in_force};
}

std::span<const Restriction> restrictions_in(store::SegmentId segment) {
  const std::span all = own_restrictions.all();
  return {std::ranges::lower_bound(all, segment, {}, &Restriction::segment),
          std::ranges::upper_bound(all, segment, {}, &Restriction::segment)};
}

void restrict_for(store::SegmentId segment) {
  Restriction* const first = own_restrictions.in_force.data();
  Restriction* end = std::ranges::copy(restrictions_in(0), first).out;
  if (segment != 0) end = std::ranges::copy(restrictions_in(segment), end).out;
  own_restrictions.count_in_force = end - first;
  own_restrictions.segment_at_base = segment;
}

bool is_confined() { return own_restrictions.is_confined; }

bool may_write(Address address) {
  const std::span<const Restriction> all = restrictions();
  const auto next = std::ranges::partition_point(all, [&](auto& each) { return each.range.end <= address; });
  return next == all.end() || address < next->range.begin || !next->denies_writes();
}

// A signal would leave the registers on another stack.
void begin_handling_secrets() {
  if (own_restrictions.count != 0 && !own_restrictions.mask_before_secrets)
    own_restrictions.mask_before_secrets = process::set_real_mask(process::kAsynchronous);
}

void end_handling_secrets() {
  cover_tracks();
  if (!own_restrictions.mask_before_secrets) return;
  wipe_stack_below();
  process::set_real_mask(*own_restrictions.mask_before_secrets);
  own_restrictions.mask_before_secrets.reset();
}

void hide_restricted() {
  for_each_allowance(space, [&](ByteRange part, int allowed) {
    protect(in_working_copy(part), (allowed & PROT_WRITE) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
  });
  const bool hides_log =
      !flusher_needs_log() && std::ranges::any_of(own_restrictions.all(), &Restriction::denies_writes);
  if (hides_log) redo_log().stop_buffering();
  protect(log_mapping(), hides_log ? PROT_NONE : PROT_READ | PROT_WRITE);
  log_reach = hides_log ? store::Reach::kHidden : store::Reach::kMapping;
}

void set_restrictions(std::span<const Restriction> wanted) {
  page_policy->drop_copies(std::ranges::any_of(wanted, newly_denies_writes));
  unmap_restricted_segments();
  std::ranges::copy(wanted, own_restrictions.list.begin());
  own_restrictions.count = wanted.size();
  unmap_restricted_segments();
  restrict_for(own_restrictions.segment_at_base);
  self.writable = {};
  if (has_shared_parts) hide_restricted();
  page_policy->protect_view();
}

std::array<os::Text, 2> prepare_for_confinement() {
  restriction_flags.has_confined_threads = true;
  working_file->fix();
  // Landlock does not cover a memfd, which could be opened again through /proc/self/fd.
  working_file->call(SYS_fchmod, 0);
  if (!has_store()) return {};
  ensure_view();
  // A confined thread cannot protect its view again for each snapshot.
  allow_raw_use({}, "confining a thread");
  the_store->fix_descriptors();
  redo_log().stop_buffering();
  return {the_store->mirrors()[0].directory.real_path(), the_store->mirrors()[1].directory.real_path()};
}

void confine_thread() {
  leave_segments(false);
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.segment != 0) remove_mapping(mapping);
  }
  own_restrictions.is_confined = true;
  if (!has_store()) return;
  page_policy->resumed();
  for (const Restriction& restriction : restrictions()) {
    if (restriction.protection == PROT_NONE) replace_with_nothing(restriction.range);
  }
  replace_with_nothing(in_working_copy(space));
  if (!flusher_needs_log()) replace_with_nothing(log_mapping());
}

void lift_restrictions() {
  own_restrictions.count = 0;
  restrict_for(0);
}

}  // namespace nv::commit

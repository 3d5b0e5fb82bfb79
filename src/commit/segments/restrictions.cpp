#include "commit/segments/restrictions.h"

#include "commit/private/publisher.h"
#include "commit/shared/shared_pages.h"
#include "commit/private/undo.h"
#include "commit/segments/segment_life.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_PER_THREAD store::Reach log_reach = store::Reach::kMapping;
constinit std::atomic<bool> has_secrets{false};
constinit bool has_seals = false;

namespace {

static_assert(kFenceAlignment % kStripeSize == 0);

NV_PER_THREAD std::array<Fence, kMaxFences> fence_list{};
NV_PER_THREAD size_t fence_count = 0;
NV_PER_THREAD std::array<Fence, kMaxFences> standing{};
NV_PER_THREAD size_t standing_count = 0;
NV_PER_THREAD bool sealed = false;

ByteRange in_working_copy(ByteRange range) {
  return ByteRange::sized(mapped_parts + kPagesOffset + offset_of(range.begin), range.size());
}

// The keeper lives in the main thread's process, and on persistent memory it appends through the mapping.
bool keeper_needs_log() {
  return self.index == process::kMainThread && policy == Policy::kShared && redo_log().on_pmem();
}

void replace_with_nothing(ByteRange range) {
  const long result = os::replace_with_nothing(range);
  if (os::failed(result)) os::fatal("cannot unmap persistent memory to seal a view: ", os::Errno{result});
}

// What the thread has written so far stays part of its region.
void drop_private_copies(std::span<const Fence> wanted) {
  if (has_view) spill();
  open_pages.release_twins();
  publisher.release_buffers();
  const auto is_new_limit = [](const Fence& fence) {
    const auto denied_too = [&](const Fence& old) {
      return old.range.contains(fence.range.begin) && (old.protection & PROT_WRITE) == 0;
    };
    return (fence.protection & PROT_WRITE) == 0 && std::ranges::none_of(fences_in(fence.vault), denied_too);
  };
  if (std::ranges::any_of(wanted, is_new_limit)) undo_log.give_up();
}

}  // namespace

std::span<const Fence> fences() { return {standing.data(), standing_count}; }

std::span<const Fence> fences_in(store::VaultId vault) {
  const auto all = std::span(fence_list).first(fence_count);
  return {std::ranges::lower_bound(all, vault, {}, &Fence::vault),
          std::ranges::upper_bound(all, vault, {}, &Fence::vault)};
}

void choose_fences() {
  Fence* end = std::ranges::copy(fences_in(0), standing.begin()).out;
  if (window_vault != 0) end = std::ranges::copy(fences_in(window_vault), end).out;
  standing_count = end - standing.begin();
}

bool is_sealed() { return sealed; }

bool is_fenced(ByteRange range) {
  return std::ranges::any_of(fences(), [&](const Fence& fence) { return fence.range.overlaps(range); });
}

bool may_write(Address address) {
  const std::span<const Fence> all = fences();
  const auto next = std::ranges::partition_point(all, [&](auto& each) { return each.range.end <= address; });
  return next == all.end() || address < next->range.begin || (next->protection & PROT_WRITE) != 0;
}

void hide_behind_fences() {
  for_each_allowance(space, [&](ByteRange part, int allowed) {
    protect(in_working_copy(part), (allowed & PROT_WRITE) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
  });
  const auto denies_writes = [](const Fence& fence) { return (fence.protection & PROT_WRITE) == 0; };
  const bool hides_log =
      !keeper_needs_log() && std::ranges::any_of(std::span(fence_list).first(fence_count), denies_writes);
  if (hides_log) redo_log().stop_buffering();
  protect(log_mapping(), hides_log ? PROT_NONE : PROT_READ | PROT_WRITE);
  log_reach = hides_log ? store::Reach::kHidden : store::Reach::kMapping;
}

void set_fences(std::span<const Fence> wanted) {
  if (policy == Policy::kPrivate) drop_private_copies(wanted);
  if (fences_in(0).size() != fence_count || (!wanted.empty() && wanted.back().vault != 0))
    unmount_vaults(false);
  fence_count = std::ranges::copy(wanted, fence_list.begin()).out - fence_list.begin();
  choose_fences();
  self.writable = {};
  if (policy == Policy::kNone) return protect(used_part(store::kHeapArea), PROT_READ | PROT_WRITE);
  if (has_shared_parts) hide_behind_fences();
  if (has_view) policy == Policy::kPrivate ? protect_view() : protect_shared_view();
}

std::array<os::Text, 2> prepare_for_seals() {
  has_seals = true;
  working_file->fix();
  // Landlock does not cover a memfd, which could be opened again through /proc/self/fd.
  working_file->call(SYS_fchmod, 0);
  if (policy == Policy::kNone) return {};
  ensure_view();
  // A sealed thread cannot protect its view again for each snapshot.
  stop_protecting();
  the_store->fix_descriptors();
  redo_log().stop_buffering();
  return {the_store->sides()[0].directory.real_path(), the_store->sides()[1].directory.real_path()};
}

void seal_thread() {
  leave_vaults();
  set_window(0);
  unmount_vaults(true);
  sealed = true;
  if (policy == Policy::kNone) return;
  resume_shared();
  for (const Fence& fence : fences()) {
    if (fence.protection == PROT_NONE) replace_with_nothing(fence.range);
  }
  replace_with_nothing(in_working_copy(space));
  if (!keeper_needs_log()) replace_with_nothing(log_mapping());
}

void reset_fences() {
  fence_count = standing_count = 0;
  log_reach = store::Reach::kMapping;
}

}  // namespace nv::commit

// What the files of the private policy share.
#pragma once

#include "commit/private/diff.h"
#include "commit/private/private_policy.h"
#include "store/extents.h"

namespace nv::commit {

struct PrivatePages {
  Differ diff = nullptr;
  // Counts the changes to the working copy, so that an acquire can tell when there were none.
  alignas(64) std::atomic<uint64_t> merges{0};
  std::atomic<bool> is_half_merged{false};
  std::atomic<bool> has_reported_race{false};

  void stop_merging() { is_half_merged = false; }
};
NV_EXTERN PrivatePages private_pages;

struct PrivateView {
  bool is_primed = false;  // See prime_private_view().
  bool is_comparing = false;
  uint32_t idleness_step = 2;
  uint64_t merges_seen = 0;
};
NV_EXTERN PrivateView private_view;

// Publishes all changes without ending anything, and closes every page.
void spill();
// Publishes all changes without ending anything or inspecting them.
void publish_undoing();
// After persistent bytes have passed through the registers.
void cover_tracks();

// For a page that is readable. Returns false if it was open.
bool open_for_write(PageIndex page);
// Makes pages of the view read-only, and show the working copy again.
void drop_private_copies(ByteRange range);

}  // namespace nv::commit

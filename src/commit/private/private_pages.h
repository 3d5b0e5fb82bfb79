// What the files of the private policy share.
#pragma once

#include "arch/pages.h"
#include "commit/private/private_policy.h"
#include "store/extents.h"

namespace nv::commit {

struct PrivatePages {
  arch::Differ diff = nullptr;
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

// What the thread had written, and not finished, when its region started.
struct EarlierWrites {
  enum class Known : uint8_t { kNothing, kWrites, kUnknown };
  Known known = Known::kNothing;
  // The weight of those writes, less that of all that has been published since.
  uint64_t balance = 0;

  void note_published(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
    if (known == Known::kWrites) balance -= weigh(index, page, lines, masks);
  }
  void forget() { known = Known::kNothing; }

  // Adding these up gives a digest in which order does not matter.
  static uint64_t weigh(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks);
};
NV_EXTERN EarlierWrites earlier_writes;

// Makes pages of the view read-only, and show the working copy again.
void drop_private_copies(ByteRange range);

}  // namespace nv::commit

// Finding the pages that have changed since a snapshot.
//
// A page has changed if its checksum has. Keeping the old contents to compare with would double the memory.
// A page of zeros has the checksum 0, so checksums that start as zeros describe memory that does.
//
// This needs no threads, so the command may use it too.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "store/checksum.h"

namespace nv::snapshot {

// For a run of up to kPages pages. The caller keeps the checksums between snapshots.
template <size_t kPages>
struct ChangedPages {
  using Sums = std::array<uint64_t, kPages>;

  Sums before{};
  Sums now{};

  // Once `before` is filled in. A page for which is_present(its index) is false counts as zeros, and is not
  // read.
  template <class IsPresent>
  void find(std::span<const store::Page> pages, IsPresent is_present) {
    now = before;
    for (size_t page = 0; page < pages.size(); ++page)
      now[page] = is_present(page) ? store::page_checksum(pages[page]) : 0;
  }
  void find(std::span<const store::Page> pages) {
    find(pages, [](size_t /*page*/) { return true; });
  }

  bool any() const { return before != now; }
  bool contains(size_t page) const { return before[page] != now[page]; }

  // Whether all of these pages were zeros, or are.
  bool were_zero(size_t first = 0, size_t count = kPages) const { return all_zero(before, first, count); }
  bool are_zero(size_t first = 0, size_t count = kPages) const { return all_zero(now, first, count); }

 private:
  static bool all_zero(const Sums& sums, size_t first, size_t count) {
    return std::all_of(&sums[first], &sums[first] + count, [](uint64_t sum) { return sum == 0; });
  }
};

// Calls visit(first, count) for each run of wanted pages among `pages`, until it returns false. Returns
// whether it never did.
template <class IsWanted, class Visit>
bool for_each_run(size_t pages, IsWanted is_wanted, Visit visit) {
  for (size_t first = 0, end = 0; first < pages; first = end + 1) {
    for (end = first; end < pages && is_wanted(end);) ++end;
    if (end != first && !visit(first, end - first)) return false;
  }
  return true;
}

}  // namespace nv::snapshot

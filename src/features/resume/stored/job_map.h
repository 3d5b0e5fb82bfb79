// Where a job's pages lie. They are in the slots of the file `job.pages`, and the heap's area holds this map.
//
// The job's bytes have keys: those of the memfd their offsets, and those of other files numbers above these.
// A page is written only to a slot that the committed map does not use, and is synced before the map that
// does is logged. So each page is written once, and a slot that is not in the map may hold anything.
#pragma once

#include <bit>

#include "store/format.h"

namespace nv::resume {

constexpr size_t kChunkPages = 64;
constexpr size_t kChunkSize = kChunkPages * kPageSize;

using Slot = uint32_t;
// A bit for each page of a chunk.
using PageMask = uint64_t;
constexpr PageMask kWholeChunk = ~PageMask{0};

constexpr PageMask mask_of(size_t first, size_t count) {
  return kWholeChunk >> (kChunkPages - count) << first;
}

// Calls visit(first, count) for each run of pages.
template <class Visit>
void for_each_run_in(PageMask pages, Visit visit) {
  while (pages != 0) {
    const size_t first = std::countr_zero(pages);
    const size_t count = std::countr_one(pages >> first);
    pages &= ~mask_of(first, count);
    visit(first, count);
  }
}

// An aligned run of keys. The map is an array of these, in no order.
struct StoredChunk {
  uint64_t key_plus_one;                   // 0 for an entry that is not in use.
  std::array<uint64_t, kChunkPages> sums;  // A page of zeros has 0, and no slot.
  std::array<Slot, kChunkPages> slots;

  Address key() const { return key_plus_one - 1; }
  PageMask stored() const {
    PageMask pages = 0;
    for (size_t page = 0; page < kChunkPages; ++page) pages |= PageMask{sums[page] != 0} << page;
    return pages;
  }
};

class JobMap {
 public:
  static constexpr store::PageIndex kFirstPage = store::page_of(store::kAreas[store::kHeapArea].range.begin);

  // read_pages(first, pages) reads the store, and returns whether it could.
  template <class ReadPages>
  bool read(const store::AreaSizes& sizes, ReadPages read_pages) {
    const size_t size = sizes[store::kHeapArea];
    entries_.resize(size / sizeof(StoredChunk) + 1);
    if (size != 0 && !read_pages(kFirstPage, pages().first(size / kPageSize))) return false;
    is_foreign_ = size != 0 && entries_[0].key_plus_one != kMark;
    if (is_foreign_) entries_.release();
    entries_.resize(std::max<size_t>(entries_.size(), 1));
    entries_[0].key_plus_one = kMark;
    return true;
  }
  // It was written by a release that kept the pages themselves there, and counts as empty.
  bool is_foreign() const { return is_foreign_; }

  // The number of the commit.
  uint64_t& epoch() const { return entries_[0].sums[0]; }

  std::span<StoredChunk> chunks() const { return {entries_.begin() + 1, entries_.end()}; }
  void grow() { entries_.resize(entries_.size() + 1); }
  std::span<store::Page> pages() const {
    return {reinterpret_cast<store::Page*>(entries_.begin()),
            align_up(entries_.size() * sizeof(StoredChunk), kPageSize) / kPageSize};
  }

 private:
  // The first entry has only this, and the epoch.
  static constexpr uint64_t kMark = 0x70616d20626f6a;

  os::ScopedArray<StoredChunk> entries_;
  bool is_foreign_ = false;
};

}  // namespace nv::resume

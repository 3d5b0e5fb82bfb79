// The pages that a thread has made writable in its private view, each with its twin.
#pragma once

#include "commit/regions/page_runs.h"

namespace nv::commit {

struct OpenPage {
  PageIndex page;
  uint32_t version;  // Of the working copy's page, as last seen whole.
  uint32_t twin;     // 0 while the twin is all zeros.
  uint16_t idleness;
  bool was_written;
  bool is_revisited;  // It has been written again after a pause, so it may well be once more.
};

class OpenPages {
 public:
  // A page closes when its idleness reaches this, which stands for the cost of opening it again.
  static constexpr uint32_t kPatience = 1024;

  std::span<OpenPage> all() const { return {pages_.begin(), pages_.size()}; }
  bool is_open(PageIndex page) const { return open_.contains(page); }
  bool is_fragmented(int times = 1) const { return open_.is_fragmented(times); }

  // Opens the page, and those beyond it if the thread is writing in sequence, up or down.
  void open_for_fault(PageIndex page);
  void open(PageIndex first, PageIndex end);
  // Opens up to the nearest open page, so that no mapping splits. Returns false if that is too far.
  bool open_without_splitting(PageIndex page);
  // The range is writable for good, and has no twins.
  void exempt(ByteRange range);

  const Page& twin(const OpenPage& open) const { return twins_[open.twin]; }
  Page& own_twin(OpenPage& open);
  // Copies the twins back over a range of any area, where its pages are open.
  void revert(ByteRange range) const;
  // Zeroes the words there that differ from their twins. Returns whether any still differs.
  bool zero_changes(ByteRange range) const;

  // What to add to the idleness of each unchanged page, for a round of comparisons that took this long.
  uint32_t idleness_for(uint64_t cycles) const;
  // Time, as idleness counts it.
  void advance_clock(uint32_t step) { clock_ += step; }
  // These drop the thread's copies, so all changes must have been published.
  void close_idle();
  void close_all();
  void close_in(store::SegmentId segment);
  // With no page open: leaves none of their bytes behind.
  void release_twins();

 private:
  // Calls visit(the words in the view, their twins) for each part of the range that lies in an open page.
  template <class Visit>
  void for_each_open_part(ByteRange range, Visit visit) const;
  static constexpr uint32_t kExempt = UINT32_MAX;
  static constexpr uint32_t kStampUnit = 32;

  uint16_t stamp() const { return static_cast<uint16_t>(clock_ / kStampUnit) | 1; }
  uint32_t& note(PageIndex page) const {
    return store::is_in_extent(page) ? extent_notes_[page - store::kFirstExtentPage] : notes_[page];
  }
  // The tables reach only as far as pages have been opened, since all of a private mapping may count as
  // memory.
  void cover(PageIndex end);
  void open_run(PageIndex first, PageIndex end);
  void close(std::span<OpenPage> closing);

  os::Array<OpenPage> pages_;
  os::Array<Page> twins_;
  os::Array<uint32_t> free_twins_;
  OpenSet open_;
  // For each page: while it is open, its twin or kExempt; and otherwise a stamp() of its closing, or 0.
  os::Array<uint32_t> notes_;
  os::Array<uint32_t> extent_notes_;
  uint64_t clock_ = 0;
  Streams streams_;
  uint64_t cycles_per_open_ = 0;
};

NV_EXTERN OpenPages open_pages;

}  // namespace nv::commit

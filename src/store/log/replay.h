// Deciding which records count, and what they make of each page.
#pragma once

#include "os/hash_map.h"
#include "store/log/change.h"
#include "store/page_groups.h"
#include "store/replica/mirrored_image.h"

namespace nv::store {

using RecordSpan = std::span<const Record* const>;

class Replay {
 public:
  // A record counts if the end of every region that it lists is among `records`, and counts. Others are
  // pending.
  explicit Replay(RecordSpan records);

  RecordSpan records() const { return records_; }
  bool counts(size_t record) const { return counts_[record]; }
  bool has_ended(RegionId region) const { return ended_.find(region) != nullptr; }
  size_t first_pending() const { return first_pending_; }  // The number of records if none is.
  Lsn last_position() const { return last_position_; }

  // Call one of these, once. They select the records that count: all, or those before the first pending one.
  void select_all() { select(0); }
  void select_settled() { select(first_settled_); }

  // What the selection writes to, in order, and what it discards.
  std::span<const uint64_t> pages() const { return {pages_.begin(), pages_.size()}; }
  const PageGroups& discarded() const { return discarded_; }
  // Adds the groups that the selection writes to or discards, and those that it writes to.
  void touched_groups(PageGroups& touched, PageGroups& written) const;
  // Applies the selection to a page that holds what the image holds. Returns false if the page is damaged: if
  // its stored checksum is neither its own, nor one that an interrupted apply_to() can have left.
  bool redo(PageIndex index, Page& page, uint64_t& checksum) const;
  // Adds short gaps between new pages, which lie beyond the sizes, to what apply_to() writes.
  void bridge_gaps(const AreaSizes& sizes);
  // Grows the sizes to cover the selection.
  void extend(AreaSizes& sizes) const;

  // Brings the image up to date, durably. If this is interrupted, the same selection can be applied again.
  bool apply_to(MirroredImage& image, Error& error) const;

 private:
  // What selecting needs of a change, so that it does not go through the log again.
  struct Entry {
    const Change* change;
    PageIndex page;
    bool is_discard;
    bool has_every_word;
  };
  // Where a page's part of `writes_` lies.
  struct Chain {
    size_t begin;
    size_t end;
    size_t whole_writes;
  };

  void add(const Record& record);
  void select(size_t first_entry);
  size_t first_needed(const Chain& chain) const;
  void apply_chain(const Chain& chain, Page& page) const;
  bool apply_discards(MirroredImage& image, Error& error) const;
  bool apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, MirroredImage& image,
                   Error& error) const;

  RecordSpan records_;
  os::HashMap<bool> ended_;
  os::ScopedArray<bool> counts_;
  size_t first_pending_;
  Lsn last_position_;
  os::ScopedArray<Entry> entries_;  // Of the records that count, from the last change to the first.
  size_t first_settled_ = 0;

  os::HashMap<Chain> chains_;
  os::ScopedArray<uint64_t> pages_;        // Those to be written, in order.
  os::ScopedArray<const Change*> writes_;  // By page, and then in log order.
  PageGroups discarded_;
};

}  // namespace nv::store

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

  // Selects the records that count among the first `count`. Call it once.
  void select(size_t count);

  bool discards(PageIndex page) const { return discarded_.contains(page); }
  // Adds the groups that the selection writes to or discards, and those that it writes to.
  void touched_groups(PageGroups& touched, PageGroups& written) const;
  // Applies the selection to a page that holds what the image holds. Returns false if the page is damaged: if
  // its stored checksum is neither its own, nor one that an interrupted apply_to() can have left.
  bool redo(PageIndex index, Page& page, uint64_t& checksum) const;
  // Grows the sizes to cover the selection.
  void extend(AreaSizes& sizes) const;

  // Brings the image up to date, durably. If this is interrupted, the same selection can be applied again.
  bool apply_to(MirroredImage& image, Error& error) const;

 private:
  struct Link {
    const Change* write;
    size_t next;  // One more than the index; 0 ends the chain.
  };

  void add(const Record& record);
  bool apply_discards(MirroredImage& image, Error& error) const;
  bool apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, MirroredImage& image,
                   Error& error) const;

  RecordSpan records_;
  os::HashMap<bool> ended_;
  os::ScopedArray<bool> counts_;
  size_t first_pending_;

  os::HashMap<size_t> chains_;  // For each page, its writes in log order.
  os::ScopedArray<Link> links_;
  os::ScopedArray<PageIndex> pages_;  // Those that have a chain.
  PageGroups discarded_;
  os::ScopedArray<const Change*> scratch_;
};

}  // namespace nv::store

// Deciding which records count, and what they make of each page.
#pragma once

#include "os/hash_map.h"
#include "store/change.h"
#include "store/image.h"
#include "store/log_reader.h"

namespace nv::store {

class Replay {
 public:
  // A record counts if the end of every region that it lists is among `records`, and counts. Others are
  // pending.
  explicit Replay(const Records& records);

  size_t first_pending() const { return first_pending_; }  // The number of records if none is.
  size_t pending_size() const { return pending_size_; }

  // Call one of these once. The first selects the records that count among the first `count`.
  void select(size_t count);
  // Selects all that count, and copies the pending ones to `held`, less the bytes that later records that
  // count overwrite. Applying the copies afterwards then gives what applying all in order would have.
  void select_and_hold(os::Array<std::byte>& held);

  // Whether the page's old contents are irrelevant.
  bool discards(PageIndex page) const { return discarded_.find(page / kDiscardPages) != nullptr; }
  // Applies the selection to a page that holds what the image holds.
  void redo(PageIndex index, Page& page) const;
  // Grows the sizes to cover the selection.
  void extend(AreaSizes& sizes) const;

  // Brings the image up to date, durably. If this is interrupted, the same selection can be applied again.
  bool apply_to(Image& image, Error& error) const;

 private:
  struct Link {
    const Change* write;
    size_t next;  // One more than the index; 0 ends the chain.
  };

  void add(const Record& record);
  void forget_ended_regions(const Record& copy) const;
  bool apply_discards(Image& image, Error& error) const;
  bool apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, Image& image,
                   Error& error) const;

  const Records& records_;
  os::HashMap<bool> ended_;
  os::ScopedArray<bool> counts_;
  size_t first_pending_;
  size_t pending_size_ = 0;

  os::HashMap<size_t> chains_;  // For each page, its writes in log order.
  os::ScopedArray<Link> links_;
  os::HashMap<bool> discarded_;
  os::ScopedArray<const Change*> scratch_;
};

}  // namespace nv::store

// One attempt to keep the pages that an epoch will overwrite:
//
//   1. Read the index, to learn which slots are free, and when each of those pages was last kept.
//   2. Copy each page that a holder still shares with the image to the lowest free slot.
//   3. Write the entries. Sync them, and the pages too unless they are only for readers.
//   4. Record in the superblock that this is done, and how many slots there are.
#pragma once

#include "store/holds/keeper.h"
#include "store/holds/page_copier.h"

namespace nv::store {

class KeepingRound {
 public:
  KeepingRound(Mirrors& mirrors, const MirroredImage& image, const Holders& holders)
      : mirrors_(mirrors), image_(image), holders_(holders), keeping_(mirrors.superblock().keeping) {}

  // Call once. `may_be_torn` says that an earlier attempt may have begun to write entries.
  bool run(const Replay* replay, bool may_be_torn, Error& error);

 private:
  struct FreeSlot {
    SlotIndex slot;
    bool is_filled;  // It may still take disk space.
  };

  void want_data(PageIndex first, size_t count);
  void want(const Replay* replay);
  void consider(SlotIndex slot, const MergedEntries& entries, bool may_be_torn);
  bool read_index(bool may_be_torn, Error& error);
  void assign_slots();
  bool has_room_for_readers(Error& error) const;
  bool copy_pages(Error& error);
  bool write_entries(Error& error);
  void give_back() const;

  Mirrors& mirrors_;
  const MirroredImage& image_;
  const Holders& holders_;
  const Keeping keeping_;

  os::ScopedArray<PageIndex> wanted_;  // In order.
  os::HashMap<Epoch> shared_since_;    // For each of those, the first epoch that no entry covers.
  os::ScopedArray<FreeSlot> free_;     // In order.
  size_t used_free_ = 0;
  bool may_reuse_ = false;
  bool gives_back_ = false;
  SlotIndex slots_ = 0;  // One more than the last that is needed.

  os::ScopedArray<SlotEntry> copies_;  // In the order of their pages, and of their slots.
  os::ScopedArray<SlotEntry> others_;
  bool is_for_snapshot_ = false;
  size_t growth_ = 0;  // These two count pages.
  size_t for_readers_ = 0;
};

}  // namespace nv::store

// Persistent memory and its checksums: loading it, and finding what has changed since the store last got it.
#pragma once

#include "features/ordinary/ordinary.h"
#include "snapshot/changed_pages.h"

namespace nv::ordinary {

// As many pages as the log discards at once.
struct Group {
  static constexpr size_t kPages = store::kDiscardPages;
  using Pages = std::span<const store::Page, kPages>;

  store::PageIndex first;
  snapshot::ChangedPages<kPages> sums;

  Pages in_memory() const { return Pages(at<const store::Page>(store::address_of_page(first)), kPages); }
};

// Reads and verifies all of the open store's image.
bool load_pages(store::Error& error);
// After a failure, so that another store can be opened.
void unload_pages();

// These need the turn. Only a program's one thread can be sure that nothing changes meanwhile.
// Before the next, and before any copy of this process calls that.
void make_room_for_sums();
// Visits each group that has changed, in order, until that returns false. Returns whether it never did.
bool for_each_change(bool (*visit)(const Group& group));
// From now on, what the group held counts as unchanged. It needs no turn.
void accept(const Group& group);
// Ends the program if a changed page of the group has a stray write.
void validate(const Group& group);

}  // namespace nv::ordinary

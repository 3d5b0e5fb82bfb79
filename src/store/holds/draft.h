// Changes to a store that is not in use, which come to count all at once or not at all.
#pragma once

#include "store/snapshot.h"
#include "store/store.h"

namespace nv::store {

// Later changes go over earlier ones, but copy_group() must be the first for its pages. A draft that is not
// sealed is dropped with this object. It is too large for a stack.
class Draft : os::Pinned {
 public:
  static constexpr size_t kGroupSize = kDiscardPages * kPageSize;

  ~Draft();

  // The store must be open and not started, and is afterwards fit only to be closed.
  bool start(Store& store, Error& error);
  // Gives a group of pages what one has in the source, by writing only what differs.
  bool copy_group(const Snapshot& source, PageIndex from, PageIndex to, Error& error);
  // Within one page.
  bool write(Address address, std::span<const std::byte> bytes, Error& error);
  // Of whole groups.
  bool discard(ByteRange range, Error& error);

  // Syncs it, and fails unless the disk has room for its effects. Store::commit_draft() must follow.
  bool seal(Error& error);
  // The store's, grown to cover what has been written.
  const AreaSizes& sizes() const { return sizes_; }

 private:
  using Group = std::array<Page, kDiscardPages>;

  void add_discard(PageIndex first, size_t count);
  void add_differences(PageIndex index, const Page& ours, const Page& theirs);
  void add_write(PageIndex index, const Page& page, uint64_t lines, const ByteMasks& masks);
  bool reserve_group(PageIndex first, Error& error);
  std::byte* room();
  void flush();

  Store* store_ = nullptr;
  bool is_sealed_ = false;
  AreaSizes sizes_{};
  Group ours_;
  Group theirs_;
  PageGroups written_;  // By write().
  alignas(Change) std::array<std::byte, 64 * kKiB> changes_;
  size_t used_ = 0;
  size_t overwritten_ = 0;  // Pages that may not have been zeros.
};

}  // namespace nv::store

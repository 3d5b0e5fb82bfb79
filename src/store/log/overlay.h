// Changes that lie over the image, by page. Unlike a Replay, it can take more of them at any time.
#pragma once

#include "os/hash_map.h"
#include "os/pinned.h"
#include "store/log/change.h"
#include "store/page_groups.h"

namespace nv::store {

// Memory that never moves, and is freed all at once.
class Arena : os::Pinned {
 public:
  ~Arena();

  // Aligned to 8 bytes, if all sizes are.
  std::span<std::byte> take(size_t size);

 private:
  os::ScopedArray<std::span<std::byte>> blocks_;
  std::span<std::byte> free_;
};

class Overlay {
 public:
  // The change must outlive this object.
  void add(const Change& change);
  // Makes one write of a page's, if there are many. That bounds what apply() costs.
  void shorten(PageIndex index);

  bool discards(PageIndex page) const { return discarded_.contains(page); }
  void apply(PageIndex index, Page& page) const;

  // Calls visit(first page, count) for all that it discards, and then for each page that it writes.
  template <class Visit>
  void for_each_run(Visit visit) const {
    discarded_.for_each_run(visit);
    os::ScopedArray<uint64_t> pages;
    chains_.sorted_keys(pages);
    for (const uint64_t page : pages) {
      if (chains_.find(page)->size != 0) visit(static_cast<PageIndex>(page), size_t{1});
    }
  }
  // Appends Changes that do the same, with one write for each page.
  void append_to(os::Array<std::byte>& changes) const;

 private:
  // A page's writes since it was last discarded.
  struct Chain {
    const Change** writes;
    uint32_t count;
    uint32_t capacity;
    size_t size;        // Of them all, in bytes.
    std::byte* merged;  // Room for shorten(), once it has been needed.
  };

  template <class Visit>
  void for_each_write(const Chain& chain, Visit visit) const;
  const Change& merge(PageIndex index, const Chain& chain, std::byte* output) const;

  os::HashMap<Chain> chains_;
  PageGroups written_;
  PageGroups discarded_;
  Arena arena_;
};

}  // namespace nv::store

// A set of pages, as runs.
#pragma once

#include "store/format.h"

namespace nv::store {

struct PageRun {
  PageIndex first;
  PageIndex end;

  ByteRange range() const { return {address_of_page(first), address_of_page(end)}; }
};

class PageRuns {
 public:
  void add(PageIndex first, size_t count);
  // Adds the pages of each area that lie within one of the sizes, and beyond the other.
  void add_between(const AreaSizes& some, const AreaSizes& others);
  void clear() { runs_.clear(); }
  bool empty() const { return runs_.empty(); }

  // Puts the runs in order, and joins those that touch. None crosses from one area into the next.
  std::span<const PageRun> sorted();

 private:
  os::ScopedArray<PageRun> runs_;
};

}  // namespace nv::store

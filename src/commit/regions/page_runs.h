// For the policies that open pages for writing one by one: which are open, and which to open next.
#pragma once

#include "commit/state.h"
#include "store/extents.h"

namespace nv::commit {

struct PageRun {
  PageIndex first;
  PageIndex end;

  ByteRange in_view() const;
};

class OpenSet {
 public:
  bool contains(PageIndex page) const {
    return page / 64 < bits_.size() && (bits_[page / 64] >> (page % 64) & 1) != 0;
  }
  // Whether opening scattered pages is close to exhausting vm.max_map_count.
  bool is_fragmented(int times = 1) const { return runs_ > times * kMaxRuns; }
  bool empty() const { return runs_ == 0; }
  void set(PageIndex page, bool open);

 private:
  static constexpr ptrdiff_t kMaxRuns = 8192;

  // It reaches only as far as pages have been opened, since all of a private mapping may count as memory.
  os::Array<uint64_t> bits_;
  ptrdiff_t runs_ = 0;
};

// The last few runs that the thread's faults have opened.
class Streams {
 public:
  bool lead_to(PageIndex page) const;
  // The page, and those beyond it if the thread is writing in sequence, up or down. They are readable.
  PageRun run_for_fault(PageIndex page);

 private:
  std::array<PageRun, 8> runs_{};
  size_t oldest_ = 0;
};

}  // namespace nv::commit

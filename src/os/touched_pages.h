// Which pages of private anonymous memory were ever touched, so that the others are not faulted in to be
// read.
#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>

#include <utility>

#include "os/files/file.h"

namespace nv::os {

class TouchedPages {
 public:
  // With `may_be_shared`, a page of shared memory counts too if any process has touched it.
  explicit TouchedPages(bool may_be_shared = false) : may_be_shared_(may_be_shared) {}

  // Says yes when it cannot tell.
  bool contains(Address page) {
    return (entry_of(page) & kPresentOrSwapped) != 0 || (may_be_shared_ && is_resident(page));
  }

  // The same for a private mapping of a file: whether the page has been written.
  bool is_copy(Address page) {
    return (entry_of(page) & kPresentOrSwapped) != 0 && (entry_of(page) & kOfFile) == 0;
  }

  // Skips pages of private memory that are known to be untouched. Returns `range.end` if all of them are.
  Address skip_untouched(ByteRange range) {
    if (loaded_.contains(range.begin) || range.size() <= std::size(entries_) * kPageSize) return range.begin;
    open_once();
    Region found;
    Scan scan{.start = range.begin, .end = range.end, .regions = address_of(&found)};
    const long count = pagemap_.call(SYS_ioctl, kScan, &scan);
    if (failed(count)) return range.begin;
    return count == 0 ? range.end : found.start;
  }

 private:
  // PAGEMAP_SCAN of Linux 6.7, set to find the first page that is present or swapped.
  struct Scan {
    uint64_t size = sizeof(Scan);
    uint64_t flags = 0;
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t walk_end = 0;
    uint64_t regions = 0;
    uint64_t most_regions = 1;
    uint64_t most_pages = 1;
    uint64_t inverted_kinds = 0;
    uint64_t required_kinds = 0;
    uint64_t any_of_kinds = 1 << 3 | 1 << 4;
    uint64_t reported_kinds = 0;
  };
  struct Region {
    uint64_t start = 0;
    uint64_t end = 0;
    uint64_t kinds = 0;
  };
  static constexpr unsigned long kScan = _IOWR('f', 16, Scan);
  static constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  static constexpr uint64_t kOfFile = uint64_t{1} << 61;

  uint64_t entry_of(Address page) {
    if (!loaded_.contains(page)) {
      open_once();
      loaded_ = ByteRange::sized(page, std::size(entries_) * kPageSize);
      std::ranges::fill(entries_, kPresentOrSwapped);
      pagemap_.read_at(entries_, sizeof entries_, page / kPageSize * sizeof entries_[0]);
    }
    return entries_[(page - loaded_.begin) / kPageSize];
  }

  static bool is_resident(Address page) {
    unsigned char resident = 0;
    return sys(SYS_mincore, page, kPageSize, &resident) == 0 && (resident & 1) != 0;
  }

  void open_once() {
    if (!std::exchange(has_tried_to_open_, true)) pagemap_.open("/proc/self/pagemap", O_RDONLY);
  }

  bool may_be_shared_;
  bool has_tried_to_open_ = false;
  File pagemap_;
  ByteRange loaded_;
  uint64_t entries_[1024] = {};
};

}  // namespace nv::os

// Which pages of private anonymous memory were ever touched, so that the others are not faulted in to be
// read.
#pragma once

#include <fcntl.h>

#include "os/file.h"

namespace nv::os {

class TouchedPages {
 public:
  // With `may_be_shared`, a page of shared memory counts too if any process has touched it.
  explicit TouchedPages(bool may_be_shared = false) : may_be_shared_(may_be_shared) {}

  // Says yes when it cannot tell.
  bool contains(Address page) {
    if (!loaded_.contains(page)) {
      if (loaded_.empty()) pagemap_.open("/proc/self/pagemap", O_RDONLY);
      loaded_ = ByteRange::sized(page, std::size(entries_) * kPageSize);
      std::ranges::fill(entries_, kPresentOrSwapped);
      pagemap_.read_at(entries_, sizeof entries_, page / kPageSize * sizeof entries_[0]);
    }
    return (entries_[(page - loaded_.begin) / kPageSize] & kPresentOrSwapped) != 0 ||
           (may_be_shared_ && is_resident(page));
  }

 private:
  static constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;

  static bool is_resident(Address page) {
    unsigned char resident = 0;
    return sys(SYS_mincore, page, kPageSize, &resident) == 0 && (resident & 1) != 0;
  }

  bool may_be_shared_;
  File pagemap_;
  ByteRange loaded_;
  uint64_t entries_[1024] = {};
};

}  // namespace nv::os

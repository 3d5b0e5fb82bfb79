#include "features/resume/stored/page_scan.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

namespace nv::resume {
namespace {

// Older headers lack these.
constexpr uint64_t kProtectsSharedMemory = 1 << 12;  // UFFD_FEATURE_WP_HUGETLBFS_SHMEM
constexpr uint64_t kIsAsynchronous = 1 << 15;        // UFFD_FEATURE_WP_ASYNC
constexpr uint64_t kProtects = 1 << 0;               // PM_SCAN_WP_MATCHING
constexpr uint64_t kInsists = 1 << 1;                // PM_SCAN_CHECK_WPASYNC
constexpr uint64_t kIsWritten = 1 << 1;              // PAGE_IS_WRITTEN
constexpr uint64_t kHasEntry = 1 << 3 | 1 << 4;      // PAGE_IS_PRESENT | PAGE_IS_SWAPPED

struct FoundRegion {
  ByteRange range;
  uint64_t categories;
};

struct ScanRequest {
  uint64_t size, flags;
  ByteRange range;
  Address walk_end;
  FoundRegion* found;
  uint64_t most_found, most_pages, inverted, required, any_of, returned;
};
constexpr unsigned kPagemapScan = _IOWR('f', 16, ScanRequest);

// Appends the pages that have all of the required categories, once some have been inverted, and any of those.
long scan(const os::Opened& pagemap, ByteRange range, uint64_t flags, uint64_t inverted, uint64_t required,
          uint64_t any_of, os::Array<ByteRange>& pages) {
  std::array<FoundRegion, 512> found{};
  while (!range.empty()) {
    ScanRequest request{sizeof request, flags,    range,  0,       found.data(), found.size(), 0,
                        inverted,       required, any_of, required};
    const long count = pagemap.call(SYS_ioctl, kPagemapScan, &request);
    if (os::failed(count)) return count;
    for (const FoundRegion& region : std::span(found).first(count)) pages.push_back(region.range);
    range.begin = request.walk_end;
  }
  return 0;
}

}  // namespace

long open_watcher(os::File& watcher) {
  const os::Opened opened(os::sys(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, kProtectsSharedMemory | kIsAsynchronous, 0};
  const long result = opened.call(SYS_ioctl, UFFDIO_API, &api);
  return result != 0 ? result : watcher.duplicate(opened.number());
}

long watch_range(const os::File& watcher, ByteRange range) {
  uffdio_register request{{range.begin, range.size()}, UFFDIO_REGISTER_MODE_WP, 0};
  return watcher.call(SYS_ioctl, UFFDIO_REGISTER, &request);
}

// The kernel drops the entry of a written page that it swaps out, and the page table too if that was a huge
// page. The first scan counts a missing entry as written, but not a missing table. A scan leaves neither
// missing.
long scan_written(const os::Opened& pagemap, ByteRange range, bool insists, os::Array<ByteRange>& written) {
  const uint64_t flags = kProtects | (insists ? kInsists : 0);
  const long result = scan(pagemap, range, flags, 0, kIsWritten, 0, written);
  return result != 0 ? result : scan(pagemap, range, flags, kHasEntry, kHasEntry, 0, written);
}

// In this order, an entry that the kernel drops meanwhile is found by one of the two.
long scan_huge_pages(const os::Opened& pagemap, ByteRange range, bool insists, os::Array<ByteRange>& written,
                     os::Array<ByteRange>& absent) {
  const long result =
      scan(pagemap, range, kProtects | (insists ? kInsists : 0), 0, kIsWritten, kHasEntry, written);
  return result != 0 ? result : scan(pagemap, range, 0, kHasEntry, kHasEntry, 0, absent);
}

bool unwatch_range(const os::File& watcher, ByteRange range) {
  uffdio_writeprotect request{{range.begin, range.size()}, 0};
  const bool was_watched = watcher.call(SYS_ioctl, UFFDIO_WRITEPROTECT, &request) == 0;
  watcher.call(SYS_ioctl, UFFDIO_UNREGISTER, &request.range);
  return was_watched;
}

}  // namespace nv::resume

#include "features/resume/saving/copies.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "features/resume/saving/huge_pages.h"
#include "features/resume/saving/memory_left.h"
#include "os/syscall.h"

namespace nv::resume {
namespace {

// For the page cache and page tables, and for a job that grows meanwhile.
constexpr size_t kSpared = 32 * kMiB;

}  // namespace

// Under ulimit -v, the addresses would be missing from the job's own.
size_t PageCopies::affordable() {
  rlimit addresses{};
  os::sys(SYS_getrlimit, RLIMIT_AS, &addresses);
  const size_t left = addresses.rlim_cur == RLIM_INFINITY ? memory_left() : 0;
  return std::max((left - std::min(left, kSpared)) / 2 / kPageSize, kFewest);
}

// Memory is taken in steps, since the main thread cannot change its mappings during one.
void PageCopies::prepare(size_t expected, size_t most) {
  constexpr size_t kTakenBetweenLooks = 64 * kMiB;
  const size_t size = align_up(most * kPageSize, kHugePageSize);
  const long place = most > kFewest ? os::reserve_private(size) : -ENOMEM;
  if (os::failed(place)) return;
  os::sys(SYS_madvise, place, size, MADV_DONTFORK);
  if (os::sys(SYS_mprotect, place, size, PROT_READ | PROT_WRITE) != 0)
    return os::unmap_private(at(place), size);
  for (const int advice : {MADV_DONTDUMP, MADV_HUGEPAGE}) os::sys(SYS_madvise, place, size, advice);
  pages_ = {at<store::Page>(place), size / kPageSize};
  origins_.reserve(std::min(expected, pages_.size()));
  for (size_t taken = 0; taken < std::min(expected * kPageSize, size); taken += kHugePageSize) {
    if (taken != 0 && taken % kTakenBetweenLooks == 0)
      pages_ = pages_.first(std::min(pages_.size(), taken / kPageSize / 2 + affordable()));
    if (taken >= pages_.size_bytes()) break;
    os::sys(SYS_madvise, place + taken, kHugePageSize, MADV_POPULATE_WRITE);
  }
  if (pages_.size_bytes() < size)
    os::unmap_private(pages_.data() + pages_.size(), size - pages_.size_bytes());
}

void PageCopies::release(size_t first, size_t end) const {
  if (pages_.data() != fewest_.begin())
    os::sys(SYS_madvise, pages_.data() + first, (end - first) * kPageSize, MADV_DONTNEED);
}

void PageCopies::release_all() {
  if (pages_.data() != fewest_.begin()) os::unmap_private(pages_.data(), pages_.size_bytes());
  pages_ = {fewest_.begin(), kFewest};
  origins_.clear();
}

}  // namespace nv::resume

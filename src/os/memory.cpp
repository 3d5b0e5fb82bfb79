#include "os/memory.h"

#include <sys/mman.h>

#include <atomic>

#include "os/state.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::os {
namespace {

NV_SHARED_STATE(std::atomic<size_t>, zone_cursor, /*fork=*/kKept, /*resume=*/kKept);

// Walks round the zone, so that a thread's arrays tend to share page tables.
long try_to_reserve(size_t size, int protection) {
  if (size >= kPrivateZone.size()) return -ENOMEM;
  for (;;) {
    const Address address =
        kPrivateZone.begin + zone_cursor.fetch_add(size + kPageSize) % kPrivateZone.size();
    if (address + size > kPrivateZone.end) continue;
    const long result = sys(SYS_mmap, address, size, protection,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (result != -EEXIST) return result;
  }
}

Address reserve(size_t size, int protection) {
  const long result = try_to_reserve(size, protection);
  if (failed(result)) fatal("cannot map ", size, " bytes (see ulimit -v and overcommit): ", Errno{result});
  return result;
}

}  // namespace

void* map_private(size_t size) {
  size = align_up(size, kPageSize);
  const Address address = reserve(size, PROT_READ | PROT_WRITE);
  sys(SYS_madvise, address, size, MADV_DONTFORK);
  return at(address);
}

void* grow_private(void* memory, size_t size, size_t new_size) {
  const Address address = reserve(new_size, PROT_NONE);
  const long result = sys(SYS_mremap, memory, size, new_size, MREMAP_MAYMOVE | MREMAP_FIXED, address);
  if (failed(result))
    fatal("cannot map ", new_size, " bytes (see ulimit -v and overcommit): ", Errno{result});
  return at(address);
}

void unmap_private(void* memory, size_t size) { sys(SYS_munmap, memory, size); }

long reserve_private(size_t size) { return try_to_reserve(align_up(size, kPageSize), PROT_NONE); }

long replace_with_nothing(ByteRange range) {
  return sys(SYS_mmap, range.begin, range.size(), PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

// The kernel reads the set before it looks at the operation, which is invalid.
bool is_readable(Address address) {
  return sys(SYS_rt_sigprocmask, -1, align_down(address, sizeof(uint64_t)), nullptr, sizeof(uint64_t)) !=
         -EFAULT;
}

void clear_pages(ByteRange range) {
  for (Address page = range.begin; page < range.end; page += kPageSize) {
    if (!is_zero(at(page), kPageSize)) std::memset(at(page), 0, kPageSize);
  }
}

}  // namespace nv::os

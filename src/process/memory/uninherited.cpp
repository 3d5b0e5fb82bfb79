#include "process/memory/uninherited.h"

#include "os/memory.h"
#include "process/calls/linux_aio.h"
#include "process/memory/change.h"

namespace nv::process {
namespace {

NV_SHARED_STATE(std::atomic<bool>, has_uninherited, /*fork=*/os::kReset, /*resume=*/os::kKept);

bool is_missing(const Mapping& entry) {
  const bool is_shared =
      (entry.backing == Backing::kFile || entry.backing == Backing::kInherited) && !entry.copy_on_write;
  return is_shared && !entry.is_runtimes && !os::kPersistentZone.contains(entry.range.begin) &&
         os::sys(SYS_msync, entry.range.begin, kPageSize, MS_ASYNC) == -ENOMEM;
}

}  // namespace

void pass_to_new_threads(ByteRange range) {
  if (os::sys(SYS_madvise, range.begin, range.size(), MADV_DOFORK) != 0) has_uninherited = true;
}

void replace_uninherited() {
  if (!has_uninherited) return;
  for (const Mapping& entry : mappings.all()) {
    if (!is_missing(entry)) continue;
    if (entry.backing == Backing::kFile && !os::failed(apply_mapping(entry))) continue;
    // libaio looks at the ring, and makes a system call if it finds zeros.
    const int protection = is_earlier_aio_ring(entry.range.begin) ? PROT_READ : PROT_NONE;
    os::sys(SYS_mmap, entry.range.begin, entry.range.size(), protection,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  }
}

}  // namespace nv::process

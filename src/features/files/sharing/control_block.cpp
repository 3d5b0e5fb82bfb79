#include "features/files/sharing/control_block.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

// A child that kept the owner's mapping would keep the owner's lock alive.
NV_THREAD_STATE(bool, has_control_block, /*fork=*/unmap_control_block, /*resume=*/os::kKept);

// It shrinks with the limit on address space, as the heap does.
ByteRange control_range() {
  return ByteRange::sized(kControlZone.begin, align_down(space.size() / 256, kPageSize));
}
static_assert(store::kSpaceSize / 256 <= kControlZone.size());

}  // namespace

long lock_byte(const os::File& file, int command, short type, off_t byte) {
  struct flock lock = {type, SEEK_SET, byte, 1, 0};
  return file.call(SYS_fcntl, command, &lock);
}

bool is_locked_by_others(off_t byte) {
  struct flock lock = {F_WRLCK, SEEK_SET, byte, 1, 0};
  return working_file->call(SYS_fcntl, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

ControlBlock& control_block() {
  if (!has_control_block) {
    const process::RuntimeScope scope;
    const ByteRange range = control_range();
    const long result = working_file->map(range.begin, range.size(), PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_FIXED, kControlOffset);
    if (os::failed(result)) refuse_segment_mapping(result);
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTDUMP);
    has_control_block = true;
  }
  return *at<ControlBlock>(kControlZone.begin);
}

ByteRange room_for_file_proxies() {
  return {align_up(address_of(&control_block() + 1), kPageSize), control_range().end};
}

void unmap_control_block() {
  if (std::exchange(has_control_block, false))
    os::sys(SYS_munmap, control_range().begin, control_range().size());
}

}  // namespace nv::files

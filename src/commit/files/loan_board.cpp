#include "commit/files/loan_board.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

NV_PER_THREAD bool has_board = false;

// It shrinks with the limit on address space, as the heap does.
ByteRange board_range() {
  return ByteRange::sized(kBoardZone.begin, align_down(space.size() / 256, kPageSize));
}
static_assert(store::kSpaceSize / 256 <= kBoardZone.size());

}  // namespace

long lock_byte(const os::File& file, int command, short type, off_t byte) {
  struct flock lock {
    type, SEEK_SET, byte, 1, 0
  };
  return file.call(SYS_fcntl, command, &lock);
}

bool is_locked_by_others(off_t byte) {
  struct flock lock {
    F_WRLCK, SEEK_SET, byte, 1, 0
  };
  return working_file->call(SYS_fcntl, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

LoanBoard& loan_board() {
  if (!has_board) {
    const process::RuntimeScope scope;
    const ByteRange range = board_range();
    const long result = working_file->map(range.begin, range.size(), PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_FIXED, kBoardOffset);
    if (os::failed(result)) refuse_segment_mapping(result);
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTDUMP);
    has_board = true;
  }
  return *at<LoanBoard>(kBoardZone.begin);
}

ByteRange room_for_file_proxies() {
  return {align_up(address_of(&loan_board() + 1), kPageSize), board_range().end};
}

void unmap_loan_board() {
  if (std::exchange(has_board, false)) os::sys(SYS_munmap, board_range().begin, board_range().size());
}

}  // namespace nv::commit

// Which file operation each system call is, and what its arguments mean. For file_operation.cpp.
#pragma once

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <unistd.h>

#include "process/file_operations/file_operation.h"
#include "process/gate/numbers.h"

namespace nv::process::file_calls {

// The member of FileOperation that an argument goes into.
enum Role : uint8_t {
  kOther,
  kDescriptor,
  kPath,
  kLinkPath,  // With AT_SYMLINK_NOFOLLOW implied.
  kSource,
  kSourceAt,  // It points at the descriptor.
  kSourcePath,
  kLastDescriptor,
  kBuffer,
  kVector,
  kSize,
  kOffset,
  kOffsetOrNone,  // -1 for the position.
  kOffsetAt,      // It points at the offset, or is null.
  kFlags,
};

struct Condition {
  uint8_t argument = 0;
  uint32_t mask = 0;
  uint32_t value = 0;

  bool holds_for(const Call& call) const { return (call[argument] & mask) == value; }
};
constexpr Condition has_flag(uint8_t argument, uint32_t flag) { return {argument, flag, flag}; }
// These are for fcntl and ioctl.
constexpr Condition command(uint32_t value, uint32_t mask = ~0U) { return {1, mask, value}; }
constexpr Condition request(uint32_t type, uint32_t number) { return command(_IO(type, number), 0xffff); }

struct Row {
  int16_t number = 0;
  FileOperation::Kind kind = FileOperation::kNone;
  std::array<Role, 6> roles{};
  Condition condition;
};

// A call's rows lie together. The first whose condition holds counts, and the last has none.
struct Table {
  std::array<Row, 144> rows{};
  size_t size = 1;
  std::array<uint8_t, kSyscallCount> first_row{};

  constexpr void add(std::initializer_list<long> numbers, FileOperation::Kind kind,
                     std::array<Role, 6> roles = {}, Condition condition = {}) {
    for (const long number : numbers) {
      if (first_row[number] == 0) first_row[number] = size;
      rows[size++] = {static_cast<int16_t>(number), kind, roles, condition};
    }
  }
};

using enum FileOperation::Kind;

constexpr void add_contents(Table& t) {
  t.add({SYS_read}, kRead, {kDescriptor, kBuffer, kSize});
  t.add({SYS_pread64}, kRead, {kDescriptor, kBuffer, kSize, kOffset});
  t.add({SYS_readv}, kRead, {kDescriptor, kVector, kSize});
  t.add({SYS_preadv}, kRead, {kDescriptor, kVector, kSize, kOffset});
  t.add({SYS_preadv2}, kRead, {kDescriptor, kVector, kSize, kOffsetOrNone, kOther, kFlags});
  t.add({SYS_write}, kWrite, {kDescriptor, kBuffer, kSize});
  t.add({SYS_pwrite64}, kWrite, {kDescriptor, kBuffer, kSize, kOffset});
  t.add({SYS_writev}, kWrite, {kDescriptor, kVector, kSize});
  t.add({SYS_pwritev}, kWrite, {kDescriptor, kVector, kSize, kOffset});
  t.add({SYS_pwritev2}, kWrite, {kDescriptor, kVector, kSize, kOffsetOrNone, kOther, kFlags});
  t.add({SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg}, kReceive, {kDescriptor});
  t.add({SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_vmsplice}, kSend, {kDescriptor});
  t.add({SYS_sendfile}, kTransfer, {kDescriptor, kSource, kOther, kSize});
  t.add({SYS_splice, SYS_copy_file_range}, kTransfer, {kSource, kOther, kDescriptor, kOffsetAt, kSize});
  t.add({SYS_tee}, kTransfer, {kSource, kDescriptor, kSize});
  t.add({SYS_lseek}, kSeek, {kDescriptor, kOffset, kFlags});
  t.add({SYS_truncate}, kResize, {kPath, kSize});
  t.add({SYS_ftruncate}, kResize, {kDescriptor, kSize});
  t.add({SYS_fallocate}, kAllocate, {kDescriptor, kFlags, kOffset, kSize});
  t.add({SYS_mmap}, kNone, {}, has_flag(3, MAP_ANONYMOUS));
  t.add({SYS_mmap}, kMap, {kOther, kSize, kOther, kFlags, kDescriptor, kOffset});
  t.add({SYS_fsync, SYS_fdatasync}, kSync, {kDescriptor});
  t.add({SYS_sync, SYS_syncfs}, kSyncAll);
  t.add({SYS_openat2, SYS_open_by_handle_at, SYS_io_uring_setup}, kOpaque);
}

constexpr void add_ioctls(Table& t) {
  // Those of terminals, those that only ask, and one that leaves the contents as they are.
  for (const Condition harmless : {command(_IO('T', 0), 0xff00), command(_IOC(_IOC_READ, 0, 0, 0), 3U << 30),
                                   command(FIGETBSZ), command(FIDEDUPERANGE)})
    t.add({SYS_ioctl}, kNone, {}, harmless);
  for (const Condition each : {command(FIBMAP), command(FS_IOC_FIEMAP)})
    t.add({SYS_ioctl}, kFindBlocks, {kDescriptor}, each);
  for (const Condition each : {command(FS_IOC_SETFLAGS), command(FS_IOC_FSSETXATTR)})
    t.add({SYS_ioctl}, kSetInodeFlags, {kDescriptor}, each);
  // Those of ext4, XFS and F2FS.
  for (const Condition each :
       {request('f', 15), request('X', 109), request('X', 129), request('X', 131), request(0xf5, 9)})
    t.add({SYS_ioctl}, kSwapBlocks, {kDescriptor}, each);
  t.add({SYS_ioctl}, kAlter, {kDescriptor, kFlags, kSource}, command(FICLONE));
  t.add({SYS_ioctl}, kAlter, {kDescriptor, kFlags, kSourceAt}, command(FICLONERANGE));
  t.add({SYS_ioctl}, kAlter, {kDescriptor, kFlags});
}

constexpr void add_names(Table& t) {
  t.add({SYS_open, SYS_creat}, kOpen, {kPath, kFlags});
  t.add({SYS_openat}, kOpen, {kDescriptor, kPath, kFlags});
  t.add({SYS_access, SYS_chdir, SYS_readlink, SYS_statfs, SYS_getxattr, SYS_lgetxattr, SYS_listxattr,
         SYS_llistxattr},
        kLookUp, {kPath});
  t.add({SYS_faccessat, SYS_faccessat2, SYS_readlinkat, SYS_name_to_handle_at, number::kGetxattrat,
         number::kListxattrat, number::kFileGetattr},
        kLookUp, {kDescriptor, kPath});
  t.add({SYS_inotify_add_watch}, kLookUp, {kOther, kPath});
  t.add({SYS_stat, SYS_lstat}, kStatusOfName, {kPath, kBuffer});
  t.add({SYS_newfstatat}, kStatusOfName, {kDescriptor, kPath, kBuffer});
  t.add({SYS_statx}, kStatusOfName, {kDescriptor, kPath, kOther, kOther, kBuffer});
  t.add({SYS_fstat}, kStatusOfOpen, {kDescriptor, kBuffer});
  t.add({SYS_getdents, SYS_getdents64}, kList, {kDescriptor, kBuffer, kSize});
  t.add({SYS_mkdir, SYS_mknod}, kCreate, {kPath});
  t.add({SYS_mkdirat, SYS_mknodat}, kCreate, {kDescriptor, kPath});
  t.add({SYS_symlink}, kCreate, {kOther, kPath});
  t.add({SYS_symlinkat}, kCreate, {kOther, kDescriptor, kPath});
  t.add({SYS_bind}, kBind, {kDescriptor, kBuffer, kSize});
  t.add({SYS_link}, kLink, {kSourcePath, kPath});
  t.add({SYS_linkat}, kLink, {kSource, kSourcePath, kDescriptor, kPath, kFlags});
  t.add({SYS_rename}, kRename, {kSourcePath, kPath});
  t.add({SYS_renameat}, kRename, {kSource, kSourcePath, kDescriptor, kPath});
  t.add({SYS_renameat2}, kRename, {kSource, kSourcePath, kDescriptor, kPath, kFlags});
  t.add({SYS_unlink, SYS_rmdir}, kRemove, {kPath});
  t.add({SYS_unlinkat}, kRemove, {kDescriptor, kPath});
}

constexpr void add_attributes(Table& t) {
  t.add({SYS_chmod}, kSetMode, {kPath});
  t.add({SYS_fchmod}, kSetMode, {kDescriptor});
  t.add({SYS_fchmodat}, kSetMode, {kDescriptor, kPath});
  t.add({number::kFchmodat2}, kSetMode, {kDescriptor, kPath, kOther, kFlags});
  t.add({SYS_chown}, kSetOwner, {kPath});
  t.add({SYS_lchown}, kSetOwner, {kLinkPath});
  t.add({SYS_fchown}, kSetOwner, {kDescriptor});
  t.add({SYS_fchownat}, kSetOwner, {kDescriptor, kPath, kOther, kOther, kFlags});
  t.add({SYS_utime, SYS_utimes}, kSetTimes, {kPath});
  t.add({SYS_futimesat}, kSetTimes, {kDescriptor, kPath});
  t.add({SYS_utimensat}, kSetTimes, {kDescriptor, kPath, kOther, kFlags});
  t.add({SYS_setxattr, SYS_removexattr}, kSetExtended, {kPath, kBuffer});
  t.add({SYS_lsetxattr, SYS_lremovexattr}, kSetExtended, {kLinkPath, kBuffer});
  t.add({SYS_fsetxattr, SYS_fremovexattr}, kSetExtended, {kDescriptor, kBuffer});
  t.add({number::kSetxattrat, number::kRemovexattrat}, kSetExtended, {kDescriptor, kPath, kFlags, kBuffer});
}

constexpr void add_descriptors(Table& t) {
  t.add({SYS_close}, kClose, {kDescriptor});
  t.add({SYS_close_range}, kNone, {}, has_flag(2, CLOSE_RANGE_CLOEXEC));
  t.add({SYS_close_range}, kClose, {kDescriptor, kLastDescriptor});
  t.add({SYS_dup}, kDuplicate, {kSource});
  t.add({SYS_dup2, SYS_dup3}, kDuplicate, {kSource, kDescriptor});
  t.add({SYS_fcntl}, kDuplicate, {kSource}, command(F_DUPFD));
  t.add({SYS_fcntl}, kDuplicate, {kSource}, command(F_DUPFD_CLOEXEC));
  t.add({SYS_fcntl}, kSetFlags, {kDescriptor}, command(F_SETFL));
  t.add({SYS_fcntl}, kControl, {kDescriptor, kFlags});
}

constexpr Table kTable = [] {
  Table table;
  for (const auto add : {add_contents, add_ioctls, add_names, add_attributes, add_descriptors}) add(table);
  return table;
}();

}  // namespace nv::process::file_calls

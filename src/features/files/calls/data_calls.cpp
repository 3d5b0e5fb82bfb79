// Reading, writing, resizing and syncing a managed file.
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "features/files/calls/calls.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"

namespace nv::files {
namespace {

// The kernel moves no more in one call.
constexpr size_t kLongestTransfer = align_down(INT_MAX, kPageSize);

// Returns nothing unless the descriptor is of a managed file.
template <class Work>
std::optional<long> with_file(int descriptor, Work work) {
  if (!may_be_managed(descriptor)) return std::nullopt;
  const FilesGuard guard;
  const Opening opening = opening_of(descriptor);
  return opening.file != nullptr ? std::optional<long>(work(*opening.file, opening.flags)) : std::nullopt;
}

// Leaves the call to the kernel unless its descriptor is of a managed file.
template <class Work>
long serve(const FileOperation& operation, Work work) {
  const std::optional<long> result = with_file(operation.file.descriptor, work);
  return result ? *result : operation.proceed();
}

bool may_read(int flags) { return (flags & O_ACCMODE) != O_WRONLY; }
bool may_write(int flags) { return (flags & O_ACCMODE) != O_RDONLY; }

// Returns the count, or an error.
long move_parts(const FileOperation& operation, ManagedFile& file, size_t start, bool writes) {
  if (operation.part_count() > IOV_MAX) return -EINVAL;
  long total = 0;
  for (size_t i = 0; i < operation.part_count(); ++i) {
    const std::optional<iovec> part = operation.part(i);
    if (!part) return total != 0 ? total : -EFAULT;
    const Address buffer = address_of(part->iov_base);
    const size_t size = std::min(part->iov_len, kLongestTransfer - total);
    const long count =
        writes ? file.write(start + total, buffer, size) : file.read(start + total, buffer, size);
    if (count < 0) return total != 0 ? total : count;
    total += count;
    if (static_cast<size_t>(count) < part->iov_len) break;
  }
  return total;
}

// The descriptor's own position serves, so that its duplicates share it.
long transfer(const FileOperation& operation, ManagedFile& file, int flags, bool writes) {
  if (operation.offset.value_or(0) < 0) return -EINVAL;
  if (!(writes ? may_write(flags) : may_read(flags))) return -EBADF;
  const std::optional<bool> appends = writes ? operation.appends((flags & O_APPEND) != 0) : false;
  if (!appends) return -EOPNOTSUPP;
  const int descriptor = operation.file.descriptor;
  const size_t start = *appends           ? file.record().size
                       : operation.offset ? *operation.offset
                                          : os::sys(SYS_lseek, descriptor, 0, SEEK_CUR);
  const long count = move_parts(operation, file, start, writes);
  if (count > 0 && !operation.offset) os::sys(SYS_lseek, descriptor, start + count, SEEK_SET);
  return count;
}

long on_read(FileOperation& operation) {
  return serve(operation,
               [&](ManagedFile& file, int flags) { return transfer(operation, file, flags, false); });
}

long on_write(FileOperation& operation) {
  bool must_sync = false;
  const long result = serve(operation, [&](ManagedFile& file, int flags) {
    const long count = transfer(operation, file, flags, true);
    if (count > 0) file.publish();
    must_sync = count > 0 && ((flags & O_DSYNC) != 0 || (operation.flags & (RWF_DSYNC | RWF_SYNC)) != 0);
    return count;
  });
  const long synced = must_sync ? sync_files() : 0;
  return synced != 0 ? synced : result;
}

// Returns the position that SEEK_END, SEEK_DATA or SEEK_HOLE asks for, or an error.
long find_position(const ManagedFile& file, long offset, int whence) {
  const size_t size = file.record().size;
  if (whence == SEEK_END)
    return static_cast<long>(size + offset) >= 0 ? static_cast<long>(size + offset) : -EINVAL;
  if (static_cast<size_t>(offset) >= size) return -ENXIO;
  const Address start = file.contents().begin;
  const ByteRange data = next_data_in_file_segment({start + offset, start + size});
  if (whence == SEEK_DATA) return data.empty() ? -ENXIO : static_cast<long>(data.begin - start);
  return data.begin == start + offset ? static_cast<long>(data.end - start) : offset;
}

long on_seek(FileOperation& operation) {
  const int whence = operation.flags;
  if (whence != SEEK_END && whence != SEEK_DATA && whence != SEEK_HOLE) return operation.proceed();
  return serve(operation, [&](ManagedFile& file, int /*flags*/) {
    const long found = find_position(file, *operation.offset, whence);
    return found < 0 ? found : os::sys(SYS_lseek, operation.file.descriptor, found, SEEK_SET);
  });
}

long on_resize(FileOperation& operation) {
  if (operation.file.path != nullptr) return resize_named(operation);
  return serve(operation, [&](ManagedFile& file, int flags) {
    const long resized = operation.size < 0 || !may_write(flags) ? -EINVAL : file.resize(operation.size);
    file.publish();
    return resized;
  });
}

long allocate_in(ManagedFile& file, int mode, ByteRange offsets) {
  const int effect = mode & ~FALLOC_FL_KEEP_SIZE;
  const bool keeps_size = effect != mode;
  if (effect != 0 && effect != FALLOC_FL_ZERO_RANGE && !(effect == FALLOC_FL_PUNCH_HOLE && keeps_size))
    return refuse(EOPNOTSUPP, file.record().path.view(), "fallocate with the mode ", mode);
  const size_t size = file.record().size;
  if (const long result = !keeps_size && offsets.end > size ? file.resize(offsets.end) : 0; result != 0)
    return result;
  if (effect != 0) file.zero(offsets & ByteRange{0, size});
  file.publish();
  return 0;
}

long on_allocate(FileOperation& operation) {
  return serve(operation, [&](ManagedFile& file, int flags) -> long {
    if (*operation.offset < 0 || operation.size <= 0) return -EINVAL;
    if (!may_write(flags)) return -EBADF;
    return allocate_in(file, operation.flags, ByteRange::sized(*operation.offset, operation.size));
  });
}

// Looking at the record makes the thread depend on what others have written to the file.
long on_sync_file(FileOperation& operation) {
  const auto look = [](ManagedFile& file, int /*flags*/) { return file.record().size; };
  return with_file(operation.file.descriptor, look) ? sync_files() : operation.proceed();
}

long on_sync_all(FileOperation& operation) {
  const long synced = holds_any() ? sync_files() : 0;
  const long result = operation.proceed();
  return result == 0 && operation.call.number == SYS_syncfs ? synced : result;
}

// The kernel would use the file on the disk. The errors are those after which programs read and write
// instead.
long on_bypass(FileOperation& operation) {
  const auto refusal = [&](ManagedFile& file, int /*flags*/) -> long {
    switch (operation.call.number) {
      case SYS_sendfile: return refuse(EINVAL, file.record().path.view(), "sendfile");
      case SYS_tee:
      case SYS_splice: return refuse(EINVAL, file.record().path.view(), "splice");
      case SYS_copy_file_range: return -EXDEV;
      default: return -EOPNOTSUPP;
    }
  };
  const std::optional<long> result = with_file(operation.source.descriptor, refusal);
  return result ? *result : serve(operation, refusal);
}

// The second file may be a managed one.
long on_swap_blocks(FileOperation& operation) {
  return holds_any() && S_ISREG(os::status_of(operation.file.descriptor).st_mode) ? -EOPNOTSUPP
                                                                                  : operation.proceed();
}

long on_opaque(FileOperation& operation) {
  if (operation.call.number == SYS_io_uring_setup)
    os::warn("io_uring is refused under NVTHREADS_FILES: its reads and writes would miss the mapped files");
  return -ENOSYS;
}

}  // namespace

void watch_data_calls() {
  using enum FileOperation::Kind;
  handle_file_operations({kRead}, on_read);
  handle_file_operations({kWrite}, on_write);
  handle_file_operations({kSeek}, on_seek);
  handle_file_operations({kResize}, on_resize);
  handle_file_operations({kAllocate}, on_allocate);
  handle_file_operations({kSync}, on_sync_file);
  handle_file_operations({kSyncAll}, on_sync_all);
  handle_file_operations({kTransfer, kAlter, kFindBlocks}, on_bypass);
  handle_file_operations({kSwapBlocks}, on_swap_blocks);
  handle_file_operations({kOpaque}, on_opaque);
}

}  // namespace nv::files

// Reading, writing, resizing and syncing a managed file through its descriptors.
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "features/files/calls/calls.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"
#include "process/user_memory.h"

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

bool may_read(int flags) { return (flags & O_ACCMODE) != O_WRONLY; }
bool may_write(int flags) { return (flags & O_ACCMODE) != O_RDONLY; }

// Any of the ten calls that read or write.
class Transfer {
 public:
  explicit Transfer(const Call& call) : call_(call) {}

  // The descriptor's own position serves, so that its duplicates share it.
  long run(ManagedFile& file, int flags) {
    const bool uses_position =
        is({SYS_read, SYS_write, SYS_readv, SYS_writev}) || (has_flags() && call_[3] == -1);
    if (!uses_position && call_[3] < 0) return -EINVAL;
    if (!(writes() ? may_write(flags) : may_read(flags))) return -EBADF;
    const long extra = has_flags() ? call_.integer(5) : 0;
    const bool appends = writes() && ((flags & O_APPEND) != 0 || (extra & RWF_APPEND) != 0);
    const size_t start = appends         ? file.record().size
                         : uses_position ? os::sys(SYS_lseek, call_[0], 0, SEEK_CUR)
                                         : call_[3];
    const long count = is({SYS_read, SYS_write, SYS_pread64, SYS_pwrite64})
                           ? move(file, start, call_[1], std::min<size_t>(call_[2], kLongestTransfer))
                           : move_vector(file, start);
    if (count <= 0) return count;
    if (uses_position) os::sys(SYS_lseek, call_[0], start + count, SEEK_SET);
    if (writes()) file.publish();
    must_sync_ = writes() && ((flags & O_DSYNC) != 0 || (extra & (RWF_DSYNC | RWF_SYNC)) != 0);
    return count;
  }
  bool must_sync() const { return must_sync_; }

 private:
  bool is(std::initializer_list<long> numbers) const {
    return std::ranges::count(numbers, call_.number) != 0;
  }
  bool writes() const { return is({SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2}); }
  bool has_flags() const { return is({SYS_preadv2, SYS_pwritev2}); }

  long move(ManagedFile& file, size_t offset, Address buffer, size_t size) const {
    if (!writes()) return file.read(offset, buffer, size);
    const long result = file.write(offset, buffer, size);
    return result != 0 ? result : static_cast<long>(size);
  }

  long move_vector(ManagedFile& file, size_t start) const {
    if (static_cast<size_t>(call_[2]) > IOV_MAX) return -EINVAL;
    long total = 0;
    for (long i = 0; i < call_[2]; ++i) {
      iovec part{};
      const bool is_readable = process::read_user(part, call_[1] + i * static_cast<long>(sizeof part));
      const long count = is_readable ? move(file, start + total, address_of(part.iov_base),
                                            std::min(part.iov_len, kLongestTransfer - total))
                                     : -EFAULT;
      if (count < 0) return total != 0 ? total : count;
      total += count;
      if (static_cast<size_t>(count) < part.iov_len) break;
    }
    return total;
  }

  const Call& call_;
  bool must_sync_ = false;
};

long on_transfer(Call& call, Next next) {
  if (!may_be_managed(call.integer(0))) return next(call);
  Transfer transfer(call);
  const auto count =
      with_file(call.integer(0), [&](ManagedFile& file, int flags) { return transfer.run(file, flags); });
  if (!count) return next(call);
  const long synced = transfer.must_sync() ? sync_files() : 0;
  return synced != 0 ? synced : *count;
}

// Returns the position that SEEK_END, SEEK_DATA or SEEK_HOLE asks for, or an error.
long find_position(const ManagedFile& file, long offset, int whence) {
  const size_t size = file.record().size;
  if (whence == SEEK_END)
    return static_cast<long>(size + offset) >= 0 ? static_cast<long>(size + offset) : -EINVAL;
  if (static_cast<size_t>(offset) >= size) return -ENXIO;
  const Address start = file.contents().begin;
  const ByteRange data = commit::next_data_in_file_segment({start + offset, start + size});
  if (whence == SEEK_DATA) return data.empty() ? -ENXIO : static_cast<long>(data.begin - start);
  return data.begin == start + offset ? static_cast<long>(data.end - start) : offset;
}

long on_seek(Call& call, Next next) {
  const int whence = call.integer(2);
  if (whence != SEEK_END && whence != SEEK_DATA && whence != SEEK_HOLE) return next(call);
  const auto position = with_file(call.integer(0), [&](ManagedFile& file, int /*flags*/) -> long {
    const long found = find_position(file, call[1], whence);
    return found < 0 ? found : os::sys(SYS_lseek, call[0], found, SEEK_SET);
  });
  return position ? *position : next(call);
}

long on_resize(Call& call, Next next) {
  const auto result = with_file(call.integer(0), [&](ManagedFile& file, int flags) {
    const long resized = call[1] < 0 || !may_write(flags) ? -EINVAL : file.resize(call[1]);
    return file.publish(), resized;
  });
  return result ? *result : next(call);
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
  return file.publish(), 0;
}

long on_allocate(Call& call, Next next) {
  const auto result = with_file(call.integer(0), [&](ManagedFile& file, int flags) -> long {
    if (call[2] < 0 || call[3] <= 0) return -EINVAL;
    return may_write(flags) ? allocate_in(file, call.integer(1), ByteRange::sized(call[2], call[3])) : -EBADF;
  });
  return result ? *result : next(call);
}

// Looking at the record makes the thread depend on what others have written to the file.
long on_sync_file(Call& call, Next next) {
  const bool is_managed = with_file(call.integer(0), [](ManagedFile& file, int /*flags*/) {
                            return file.record(), 0;
                          }).has_value();
  return is_managed ? sync_files() : next(call);
}

long on_sync_all(Call& call, Next next) {
  const long synced = holds_any() ? sync_files() : 0;
  const long result = next(call);
  return result == 0 && call.number == SYS_syncfs ? synced : result;
}

// The kernel would use the file on the disk. The errors are those after which programs read and write
// instead.
long on_bypass(Call& call, Next next) {
  const char* name = call.number == SYS_sendfile ? "sendfile"
                     : call.number == SYS_splice ? "splice"
                                                 : nullptr;
  for (const long descriptor : {call[0], call[call.number == SYS_sendfile ? 1 : 2]}) {
    const auto refusal = with_file(static_cast<int>(descriptor), [&](ManagedFile& file, int /*flags*/) {
      return name != nullptr ? refuse(EINVAL, file.record().path.view(), name) : -EXDEV;
    });
    if (refusal) return *refusal;
  }
  return next(call);
}

long on_control(Call& call, Next next) {
  const auto request = static_cast<uint32_t>(call[1]);
  if (request != FICLONE && request != FICLONERANGE && request != FS_IOC_FIEMAP) return next(call);
  long source = request == FICLONE ? call[2] : -1;
  if (request == FICLONERANGE && !process::read_user(source, call[2])) return -EFAULT;
  for (const long descriptor : {call[0], source}) {
    if (with_file(static_cast<int>(descriptor), [](ManagedFile& /*file*/, int /*flags*/) { return 0; }))
      return -EOPNOTSUPP;
  }
  return next(call);
}

long on_ring_setup(Call& /*call*/, Next /*next*/) {
  os::warn("io_uring is refused under NVTHREADS_FILES: its reads and writes would miss the mapped files");
  return -ENOSYS;
}

}  // namespace

void watch_data_calls() {
  process::interpose({SYS_read, SYS_write, SYS_pread64, SYS_pwrite64, SYS_readv, SYS_writev, SYS_preadv,
                      SYS_pwritev, SYS_preadv2, SYS_pwritev2},
                     on_transfer);
  process::interpose({SYS_lseek}, on_seek);
  process::interpose({SYS_ftruncate}, on_resize);
  process::interpose({SYS_fallocate}, on_allocate);
  process::interpose({SYS_fsync, SYS_fdatasync}, on_sync_file);
  process::interpose({SYS_sync, SYS_syncfs}, on_sync_all);
  process::interpose({SYS_sendfile, SYS_splice, SYS_copy_file_range}, on_bypass);
  process::interpose({SYS_ioctl}, on_control);
  process::interpose({SYS_io_uring_setup}, on_ring_setup);
}

}  // namespace nv::files

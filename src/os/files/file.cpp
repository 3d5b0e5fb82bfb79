#include "os/files/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "os/files/paths.h"

namespace nv::os {

long File::adopt(long descriptor) {
  if (failed(descriptor)) return descriptor;
  const long result = duplicate(static_cast<int>(descriptor));
  sys(SYS_close, descriptor);
  return result;
}

long File::duplicate(int descriptor) {
  close();
  return keep_descriptor(descriptor, slot_);
}

long File::duplicate(const File& other) {
  long result = -EBADF;
  other.with_descriptor([&](int number) { result = duplicate(number); });
  return result;
}

long File::open(const char* path, int flags, int mode) {
  return adopt(sys_retrying(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode));
}

long File::open_in(const File& directory, const char* name, int flags, int mode) {
  return adopt(directory.call(SYS_openat, name, flags | O_CLOEXEC, mode));
}

long File::create_in_memory(const char* name, size_t size) {
  const long result = adopt(sys(SYS_memfd_create, name, MFD_CLOEXEC));
  return failed(result) ? result : resize(size);
}

long File::redirect_to(const File& target) const {
  long result = -EBADF;
  with_descriptor([&](int number) { result = target.call(SYS_dup3, number, O_CLOEXEC); });
  return std::min(result, 0L);
}

void File::close() {
  if (slot_ != nullptr) drop_descriptor(*std::exchange(slot_, nullptr));
}

long File::call_tap(const Tap::Call& call) const {
  for (;;) {
    if (const long result = tap_->call(tag_, call); result != -EINTR) return result;
  }
}

long File::read_at(void* buffer, size_t size, size_t offset) const {
  size_t done = 0;
  while (done < size) {
    const long count = call(SYS_pread64, static_cast<char*>(buffer) + done, size - done, offset + done);
    if (failed(count)) return count;
    if (count == 0) break;
    done += count;
  }
  return static_cast<long>(done);
}

long File::read_padded(void* buffer, size_t size, size_t offset) const {
  const long count = read_at(buffer, size, offset);
  if (failed(count)) return count;
  std::memset(static_cast<char*>(buffer) + count, 0, size - count);
  return 0;
}

long File::read_sparse(void* buffer, ByteRange range) const {
  for (ByteRange data{0, range.begin}; !(data = next_data({data.end, range.end})).empty();) {
    const long result =
        read_at(static_cast<char*>(buffer) + (data.begin - range.begin), data.size(), data.begin);
    if (failed(result)) return result;
  }
  return 0;
}

long File::write_at(const void* buffer, size_t size, size_t offset) const {
  for (size_t done = 0; done < size;) {
    const long count =
        call(SYS_pwrite64, static_cast<const char*>(buffer) + done, size - done, offset + done);
    if (failed(count)) return count;
    if (count == 0) return -EIO;
    done += count;
  }
  return 0;
}

long File::size() const {
  struct stat status {};
  const long result = call(SYS_fstat, &status);
  return failed(result) ? result : status.st_size;
}

uint64_t File::disk_usage() const {
  struct stat status {};
  return call(SYS_fstat, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

Text File::real_path() const {
  Text path;
  with_descriptor([&](int number) { path = path_of(number); });
  return path;
}

uint64_t File::free_space() const {
  struct statfs status {};
  // A file system without a size, such as ramfs, reports no blocks.
  if (call(SYS_fstatfs, &status) != 0 || status.f_blocks == 0) return UINT64_MAX;
  return status.f_bavail * status.f_bsize;
}

long File::file_system_type() const {
  struct statfs status {};
  return call(SYS_fstatfs, &status) == 0 ? status.f_type : 0;
}

bool File::may_grow_unwritten() const { return file_system_type() != NFS_SUPER_MAGIC; }

// A tap is shown one part at a time.
long File::write_at(std::span<const iovec> parts, size_t offset) const {
  const long count = tap_ == nullptr ? call(SYS_pwritev, parts.data(), parts.size(), offset, 0) : 0;
  if (failed(count)) return count;
  size_t written = count;
  for (const iovec& part : parts) {
    const size_t done = std::min(written, part.iov_len);
    written -= done;
    const long result = write_at(at(address_of(part.iov_base) + done), part.iov_len - done, offset + done);
    if (result != 0) return result;
    offset += part.iov_len;
  }
  return 0;
}

// The page cache takes memory in pieces as large as the writes, and large ones cost far less.
long File::write_zeros(ByteRange range) const {
  static constexpr char kZeros[4 * kPageSize] = {};
  while (!range.empty()) {
    std::array<iovec, 16> parts{};
    const size_t offset = range.begin;
    for (iovec& part : parts) {
      part = {const_cast<char*>(kZeros), std::min(sizeof kZeros, range.size())};
      range.begin += part.iov_len;
    }
    if (const long result = write_at(parts, offset); result != 0) return result;
  }
  return 0;
}

long File::allocate(ByteRange range) const {
  const long result = may_grow_unwritten() ? call(SYS_fallocate, 0, range.begin, range.size()) : -EOPNOTSUPP;
  if (result != -EOPNOTSUPP) return result;
  const long end = size();
  return failed(end) ? end : write_zeros({std::max<size_t>(range.begin, end), range.end});
}

long File::zero(ByteRange range) const {
  if (range.empty()) return 0;
  const long result =
      call(SYS_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range.begin, range.size());
  if (result != -EOPNOTSUPP) return result;
  const long end = size();
  return failed(end) ? end : write_zeros({range.begin, std::min<size_t>(range.end, end)});
}

ByteRange File::from_next_data(ByteRange range) const {
  if (range.empty()) return {};
  const long begin = call(SYS_lseek, range.begin, SEEK_DATA);
  if (begin == -ENXIO) return {};
  if (failed(begin)) return range;
  return static_cast<size_t>(begin) < range.end ? ByteRange{static_cast<size_t>(begin), range.end}
                                                : ByteRange{};
}

ByteRange File::next_data(ByteRange range) const {
  range = from_next_data(range);
  const long end = range.empty() ? -ENXIO : call(SYS_lseek, range.begin, SEEK_HOLE);
  return {range.begin, failed(end) ? range.end : std::min<size_t>(end, range.end)};
}

long File::map(Address address, size_t size, int protection, int flags, size_t offset) const {
  long result = -EBADF;
  with_descriptor(
      [&](int number) { result = sys(SYS_mmap, address, size, protection, flags, number, offset); });
  return result;
}

}  // namespace nv::os

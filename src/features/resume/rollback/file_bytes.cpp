#include "features/resume/rollback/file_bytes.h"

namespace nv::resume {

bool holds(int file, ByteRange range, std::string_view bytes) {
  const os::ScopedArray<char> buffer(kChunkSize);
  for (size_t done = 0; done < range.size();) {
    const long count = os::sys_retrying(SYS_pread64, file, buffer.begin(),
                                        std::min(kChunkSize, range.size() - done), range.begin + done);
    if (count <= 0) return count == 0 && bytes.empty();
    const std::string_view found(buffer.begin(), count);
    if (bytes.empty() ? found.find_first_not_of('\0') != std::string_view::npos
                      : found != std::string_view(&bytes[done], count))
      return false;
    done += count;
  }
  return true;
}

long add_bytes(int file, ByteRange range, os::Array<char>& bytes) {
  bytes.reserve(bytes.size() + range.size());
  while (!range.empty()) {
    const long count = os::sys_retrying(SYS_pread64, file, bytes.end(), range.size(), range.begin);
    if (count <= 0) return count == 0 ? -EIO : count;
    bytes.resize(bytes.size() + count);
    range.begin += count;
  }
  return 0;
}

size_t size_of(const Opened& file) { return std::max(file.call(SYS_lseek, 0, SEEK_END), 0L); }

size_t torn_prefix(std::string_view found, std::string_view written) {
  size_t count = 0;
  while (count < found.size() &&
         (found[count] == '\0' || (count < written.size() && found[count] == written[count])))
    ++count;
  return count;
}

}  // namespace nv::resume

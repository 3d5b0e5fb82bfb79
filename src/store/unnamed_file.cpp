#include "store/unnamed_file.h"

#include <fcntl.h>
#include <linux/magic.h>

#include "store/directory.h"

namespace nv::store {
namespace {

// These rename a file that is open, instead of removing it.
bool hides_deleted_files(const os::File& directory) {
  constexpr long kFuseMagic = 0x65735546;  // The kernel's headers lack it before 5.17.
  const long type = directory.file_system_type();
  return type == NFS_SUPER_MAGIC || type == kFuseMagic;
}

}  // namespace

long create_unnamed(const os::File& directory, os::File& file) {
  long result = file.open_in(directory, ".", O_RDWR | O_TMPFILE | O_EXCL, 0600);
  if (result != -EOPNOTSUPP || hides_deleted_files(directory)) return result;
  // Here the name lasts only while the file is empty.
  const os::Text name = os::Text::of("nvthreads.", unique_number());
  result = file.open_in(directory, name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600);
  return result == 0 ? directory.call(SYS_unlinkat, name.c_str(), 0) : result;
}

}  // namespace nv::store

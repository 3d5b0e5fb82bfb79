#include "features/files/own_descriptor.h"

#include <fcntl.h>
#include <unistd.h>

namespace nv::files {
namespace {

// Returns false if they cannot be listed.
template <class Visit>
bool for_each_descriptor(Inode inode, Visit visit) {
  const auto look_at = [&](std::string_view name) {
    const auto descriptor = static_cast<int>(os::take_number(name));
    struct stat status {};
    if (name.empty() && os::next_kept_descriptor(descriptor) != descriptor &&
        os::sys(SYS_fstat, descriptor, &status) == 0 && Inode::of(status) == inode)
      visit(descriptor);
  };
  os::File directory;
  return directory.open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY) == 0 &&
         directory.for_each_entry(look_at) == 0;
}

}  // namespace

bool is_open(Inode inode) {
  bool found = false;
  return !for_each_descriptor(inode, [&](int /*descriptor*/) { found = true; }) || found;
}

OwnDescriptor::OwnDescriptor(Inode inode) {
  for_each_descriptor(inode, [&](int descriptor) {
    if ((os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_ACCMODE | O_APPEND | O_DIRECT)) == O_RDWR)
      slot_.number = descriptor;
  });
  if (slot_.number < 0) return;
  file_.borrow(slot_);
  position_ = file_.call(SYS_lseek, 0, SEEK_CUR);
}

OwnDescriptor::~OwnDescriptor() {
  file_.call(SYS_lseek, position_, SEEK_SET);
  file_.forget();
}

}  // namespace nv::files

// Finding the program's descriptors of a managed file, and writing through one.
#pragma once

#include "features/files/stored/claim.h"

namespace nv::files {

// Whether the program has any.
bool is_open(Inode inode);

// Closing any descriptor of a file releases all the record locks that the process has on it. So a file that
// the program still has open is written back through the program's own, where that will do. Needs a turn.
class OwnDescriptor {
 public:
  explicit OwnDescriptor(Inode inode);
  ~OwnDescriptor();
  OwnDescriptor(const OwnDescriptor&) = delete;
  OwnDescriptor& operator=(const OwnDescriptor&) = delete;

  // Null if there is none.
  os::File* file() { return file_.is_open() ? &file_ : nullptr; }

 private:
  os::DescriptorSlot slot_;
  os::File file_;
  long position_ = 0;
};

}  // namespace nv::files

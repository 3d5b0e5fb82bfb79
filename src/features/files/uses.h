// The program's mappings and descriptors of managed files. All of this needs a FilesGuard.
#pragma once

#include "features/files/stored/claim.h"
#include "os/range.h"

namespace nv::files {

// Mappings are all views of the one copy, so they may overlap. The first two return false if there are too
// many.
bool note_mapping(ByteRange range);
bool note_unmapping(ByteRange range);
bool is_mapped(ByteRange range);
// Whether the program has any descriptor of it.
bool is_open(Inode inode);

// Closing any descriptor of a file releases all the record locks that the process has on it. So a file that
// the program still has open is written back through the program's own, where that will do.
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

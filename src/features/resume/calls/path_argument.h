// A path of a system call. One that the program has kept from an earlier run is replaced while this exists.
#pragma once

#include <sys/stat.h>

#include "os/text.h"
#include "process/file_operations/file_operation.h"

namespace nv::resume {

// The names that it gives are absolute, and without symbolic links. They are empty if the call can change
// nothing that a rollback must take back.
class PathArgument : os::Pinned {
 public:
  explicit PathArgument(process::FileArgument file);

  long examine(struct stat& status, bool follows) const;
  // Of whatever it is. An empty path stands for the directory argument.
  os::Text existing_name(bool follows) const;
  // If it lies in a real directory, in which the program may change names.
  os::Text changeable_name() const;
  // The same, if nothing has that name yet. With `follows`, a link that leads nowhere stands for its target.
  os::Text new_name(bool follows) const;
  // Of a regular file.
  os::Text writable_file(struct stat& status) const;

 private:
  int directory_;
  os::Text path_;
};

}  // namespace nv::resume

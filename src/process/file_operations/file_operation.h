// The program's system calls on files, decoded: a layer above handles a kind of operation, and so gets every
// call of that kind. table.h has the calls.
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include <optional>

#include "os/files/status.h"
#include "os/text.h"
#include "process/gate/interposer.h"

namespace nv::process {

// A file as a call names it: by a descriptor, or by a path that starts from that descriptor.
struct FileArgument {
  int descriptor = AT_FDCWD;
  long* path = nullptr;  // The call's argument, which a handler may replace.

  // Empty if there is none, or it cannot be read. The kernel then refuses the call.
  os::Text read_path() const;
};

// The part of a stat or a statx that a handler can change.
struct FileStatus {
  os::Inode inode;
  size_t size;
};

struct FileOperation {
  // Each says which members it has besides `file`.
  enum Kind : uint8_t {
    kNone,  // It changes no file, and shows nothing of the contents.
    // Contents.
    kRead,        // The parts, offset and flags (RWF_).
    kWrite,       // The same.
    kReceive,     // From a socket.
    kSend,        // To a socket or a pipe.
    kTransfer,    // Of size bytes from source, to offset.
    kSeek,        // To offset. The flags are SEEK_.
    kResize,      // To size.
    kAllocate,    // Offset, size and flags (FALLOC_FL_).
    kMap,         // Offset, size and flags (MAP_).
    kSync,        // Of one file.
    kSyncAll,     // Of a file system, or of all.
    kFindBlocks,  // Asks where on the disk the contents lie.
    kAlter,  // An ioctl that may change all of the file, perhaps from source. Unknown ones are among these.
    kSwapBlocks,  // An ioctl that also changes a second file, which only its argument names.
    // Names.
    kOpen,          // Flags (O_).
    kLookUp,        // Any other use of a path that changes no file.
    kStatusOfName,  // See status().
    kStatusOfOpen,  // The same, without a path.
    kList,          // A directory's entries, into size bytes at buffer.
    kCreate,        // Of a directory, a node or a symbolic link.
    kBind,          // Of a socket to size bytes at buffer, which may be a path to create.
    kLink,          // From source. Flags (AT_).
    kRename,        // From source. Flags (RENAME_).
    kRemove,
    // Attributes. These have flags (AT_).
    kSetMode,
    kSetOwner,
    kSetTimes,
    kSetExtended,  // Or removing one. Its name is at buffer.
    kSetInodeFlags,
    // Descriptors.
    kClose,      // Up to last_descriptor.
    kDuplicate,  // Of source. If the call chooses the number, `file` has it, and that is closed.
    kSetFlags,   // Of an open file: F_SETFL.
    kControl,    // Any other fcntl. The flags are its command.
    // It could open or change any file in a way that is not decoded. Its callers can do without it.
    kOpaque,
    kKinds,
  };

  Call& call;
  Next next;
  FileArgument file{};
  FileArgument source{};
  unsigned last_descriptor = 0;
  std::optional<long> offset{};  // Without one, the descriptor's position serves.
  long size = 0;
  long buffer = 0;
  int flags = 0;
  long* flags_argument = nullptr;
  bool is_vector = false;  // The buffer is an array of that many iovec.

  // Makes the call as the gate would have, and returns its result.
  long proceed() const { return next(call); }

  // The program's memory that a read or a write uses. A part is empty if its iovec cannot be read.
  size_t part_count() const { return is_vector ? size : 1; }
  std::optional<iovec> part(size_t index) const;
  // Whether a write goes to the end. Empty if it has a flag that is not known, and might put it anywhere.
  std::optional<bool> appends(bool has_append_flag) const;

  // The result of a query that has succeeded.
  std::optional<FileStatus> status() const;
  void replace_status(const FileStatus& shown) const;
};

// It runs as an Interposer does, and returns the call's result.
using FileHandler = long (*)(FileOperation& operation);

// Interposes on the calls that can be of these kinds. A kind has one handler at most.
void handle_file_operations(std::initializer_list<FileOperation::Kind> kinds, FileHandler handler);

}  // namespace nv::process

#include "process/file_operations/file_operation.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <climits>

#include "process/file_operations/table.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

using FileHandlers = std::array<FileHandler, FileOperation::kKinds>;
NV_SHARED_STATE(FileHandlers, file_handlers, /*fork=*/os::kReset, /*resume=*/os::kKept);

// What a pointer that cannot be read would give is left out, since the kernel then refuses the call.
void decode_argument(file_calls::Role role, long& argument, FileOperation& operation) {
  using enum file_calls::Role;
  long pointee = 0;
  switch (role) {
    case kOther: break;
    case kDescriptor: operation.file.descriptor = static_cast<int>(argument); [[fallthrough]];
    case kLastDescriptor: operation.last_descriptor = argument; break;
    case kLinkPath: operation.flags = AT_SYMLINK_NOFOLLOW; [[fallthrough]];
    case kPath: operation.file.path = &argument; break;
    case kSource: operation.source.descriptor = static_cast<int>(argument); break;
    case kSourceAt:
      if (read_user(pointee, argument)) operation.source.descriptor = static_cast<int>(pointee);
      break;
    case kSourcePath: operation.source.path = &argument; break;
    case kVector: operation.is_vector = true; [[fallthrough]];
    case kBuffer: operation.buffer = argument; break;
    case kSize: operation.size = argument; break;
    case kOffset: operation.offset = argument; break;
    case kOffsetOrNone:
      if (argument != -1) operation.offset = argument;
      break;
    case kOffsetAt:
      if (argument != 0 && read_user(pointee, argument)) operation.offset = pointee;
      break;
    case kFlags:
      operation.flags = static_cast<int>(argument);
      operation.flags_argument = &argument;
      break;
  }
}

long on_file_call(Call& call, Next next) {
  if (call.number == SYS_creat) {
    call.number = SYS_open;
    call.arguments = {call[0], O_CREAT | O_WRONLY | O_TRUNC, call[1]};
  }
  const file_calls::Row* row = &file_calls::kTable.rows[file_calls::kTable.first_row[call.number]];
  while (!row->condition.holds_for(call)) ++row;
  const FileHandler handler = file_handlers[row->kind];
  if (handler == nullptr) return next(call);
  FileOperation operation{call, next};
  for (size_t i = 0; i < row->roles.size(); ++i) {
    if (row->roles[i] != file_calls::kOther) decode_argument(row->roles[i], call[i], operation);
  }
  return handler(operation);
}

}  // namespace

os::Text FileArgument::read_path() const {
  char text[PATH_MAX];
  return os::Text::of(path != nullptr && read_user_string(text, sizeof text, *path) >= 0 ? &text[0] : "");
}

std::optional<iovec> FileOperation::part(size_t index) const {
  iovec found{at(buffer), static_cast<size_t>(size)};
  if (is_vector && !read_user(found, buffer + static_cast<long>(index * sizeof found))) return std::nullopt;
  return found;
}

std::optional<bool> FileOperation::appends(bool has_append_flag) const {
  constexpr int kNoAppend = 0x20;  // RWF_NOAPPEND, of Linux 6.9.
  // These say nothing about where the bytes go.
  constexpr int kOtherFlags = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | 0x40 | 0x80 | 0x100;
  switch (flags & ~kOtherFlags) {
    case 0: return has_append_flag;
    case RWF_APPEND: return true;
    case kNoAppend: return false;
    default: return std::nullopt;
  }
}

std::optional<FileStatus> FileOperation::status() const {
  if (struct statx found{}; call.number == SYS_statx && read_user(found, buffer))
    return FileStatus{{makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino}, found.stx_size};
  if (struct stat found{}; call.number != SYS_statx && read_user(found, buffer))
    return FileStatus{os::Inode::of(found), static_cast<size_t>(found.st_size)};
  return std::nullopt;
}

void FileOperation::replace_status(const FileStatus& shown) const {
  if (struct statx found{}; call.number == SYS_statx && read_user(found, buffer)) {
    found.stx_dev_major = major(shown.inode.device);
    found.stx_dev_minor = minor(shown.inode.device);
    found.stx_ino = shown.inode.number;
    found.stx_size = shown.size;
    write_optional(buffer, found);
  }
  if (struct stat found{}; call.number != SYS_statx && read_user(found, buffer)) {
    found.st_dev = shown.inode.device;
    found.st_ino = shown.inode.number;
    found.st_size = static_cast<off_t>(shown.size);
    write_optional(buffer, found);
  }
}

void handle_file_operations(std::initializer_list<FileOperation::Kind> kinds, FileHandler handler) {
  for (const FileOperation::Kind kind : kinds) {
    if (file_handlers[kind] != nullptr && file_handlers[kind] != handler)
      os::fatal("two layers have taken over the file operation ", int{kind});
    file_handlers[kind] = handler;
    for (const file_calls::Row& row : file_calls::kTable.rows) {
      if (row.kind == kind) interpose({row.number}, on_file_call);
    }
  }
}

}  // namespace nv::process

// Following what the program's descriptors stand for, and noticing when it has finished with a file.
#include <fcntl.h>
#include <unistd.h>

#include "features/files/calls/calls.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/children.h"
#include "features/files/sharing/sharing.h"
#include "process/user_memory.h"

namespace nv::files {
namespace {

// Returns whether any of the descriptors may be of a managed file.
bool may_close_managed(unsigned first, unsigned last) {
  if (!holds_any() || (first == last && !may_be_managed(static_cast<int>(first)))) return false;
  const FilesGuard guard;
  const ManagedFile* only = first == last ? opening_of(static_cast<int>(first)).file : nullptr;
  return first != last || only != nullptr;
}

long on_closing(FileOperation& operation) {
  // Only dup2 and dup3 close a descriptor as they make one.
  if (operation.file.descriptor == AT_FDCWD) return operation.proceed();
  const auto first = static_cast<unsigned>(operation.file.descriptor);
  const unsigned last = operation.last_descriptor;
  const bool matters = may_close_managed(first, last);
  // Afterwards the number may be another thread's already, or after dup2 have been looked up too early.
  forget_descriptors(first, last);
  const long result = operation.proceed();
  forget_descriptors(first, last);
  if (!matters) return result;
  {
    const FilesGuard guard;
    for (ManagedFile& file : managed_files()) {
      if (file.object != 0) file.note_release();
    }
  }
  let_idle_files_go();
  return result;
}

// Duplicates share their flags.
long on_flags(FileOperation& operation) {
  const long result = operation.proceed();
  if (may_be_managed(operation.file.descriptor)) {
    const FilesGuard guard;
    if (opening_of(operation.file.descriptor).file != nullptr) forget_descriptors(0, UINT_MAX);
  }
  return result;
}

// The new program may know nothing of us.
long on_new_program(Call& call, Next next) {
  const bool is_missing = call.number == SYS_execve && holds_any() && [&] {
    char path[PATH_MAX];
    return process::read_user_string(path, sizeof path, call[0]) > 0 &&
           os::sys(SYS_access, &path[0], F_OK) == -ENOENT;
  }();
  long result = is_missing ? -ENOENT : write_all_back();
  if (result == 0) result = next(call);
  if (!are_parents()) stay_with_borrowers();
  return result;
}

long on_exiting(Call& call, Next next) {
  if (call.number == SYS_exit && has_other_threads()) return next(call);
  begin_leaving_borrowers();
  if (are_parents() && part_with_borrowed() != 0 && call.integer(0) == 0) call[0] = 1;
  return next(call);
}

}  // namespace

void watch_descriptor_calls() {
  handle_file_operations({FileOperation::kClose, FileOperation::kDuplicate}, on_closing);
  handle_file_operations({FileOperation::kSetFlags}, on_flags);
  process::interpose({SYS_execve, SYS_execveat}, on_new_program);
  process::interpose({SYS_exit, SYS_exit_group}, on_exiting);
}

}  // namespace nv::files

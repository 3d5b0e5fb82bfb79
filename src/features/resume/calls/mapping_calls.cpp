// The calls that let a file be written through memory.
//
// No call tells of such writes, so all of the file is kept first. One that has only been mapped for reading
// stays an input. After its first writable mapping, each that could become so counts as writable, so that a
// program which changes the protection often pays only once.
#include <fcntl.h>
#include <sys/mman.h>

#include "features/resume/calls/calls.h"
#include "features/resume/committer.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/paths.h"
#include "features/resume/undo/writes.h"
#include "os/files/maps_line.h"
#include "os/files/status.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/files/held_files.h"

namespace nv::resume {
namespace {

// The mark comes last, since it lets other threads go ahead.
void keep_whole(const Subject& subject) {
  await_first_commit();
  before_mapping(subject);
  const os::Text path = path_of(subject);
  struct stat status {};
  if (examine(subject, status) != 0 || !is_named(path, status)) return;
  if (Output* output = claim_output(path, status, false)) output->is_kept_whole = true;
}

// The mapping can be moved along the file without another word.
long on_job_mmap(FileOperation& operation) {
  const int descriptor = operation.file.descriptor;
  if ((operation.flags & MAP_TYPE) == MAP_PRIVATE) return operation.proceed();
  const Mark& mark = classified(descriptor);
  if (mark.use != Mark::kFile && mark.use != Mark::kAppendedFile) return operation.proceed();
  const os::Text path = os::path_of(descriptor);
  const struct stat status = os::status_of(descriptor);
  if ((operation.call[2] & PROT_WRITE) != 0 || !is_named(path, status) ||
      output_at(path, status).is_kept_whole)
    keep_whole({mark.inode, mark.is_exclusive, descriptor, nullptr});
  return operation.proceed();
}

bool is_unkept(const process::Mapping& entry) {
  if (entry.backing != process::Backing::kFile || entry.copy_on_write || (entry.protection & PROT_WRITE) != 0)
    return false;
  const os::File& file = process::held_file(entry.source);
  if (!file.is_open()) return true;
  const struct stat status = os::status_of(file.number());
  return status.st_nlink != 0 && (file.call(SYS_fcntl, F_GETFL) & O_ACCMODE) == O_RDWR &&
         !output_at(os::path_of(file.number()), status).is_kept_whole;
}

// Not every mapped file has a descriptor, so the kernel is asked for the paths.
long on_job_mprotect(Call& call, Next next) {
  const ByteRange range = ByteRange::sized(call[0], call[1]);
  if ((call[2] & PROT_WRITE) == 0 || range.end <= range.begin || !process::any_entry(range, is_unkept))
    return next(call);
  await_first_commit();
  os::MapsReader maps("/proc/self/maps");
  if (!maps.is_open()) return -ENOMEM;
  while (const std::optional<os::MapsLine> line = maps.next()) {
    if (!line->is_shared || (line->protection & PROT_WRITE) != 0 || !line->range.overlaps(range)) continue;
    const os::Text path = os::Text::of(line->path);
    if (const struct stat status = os::status_at(path.c_str()); S_ISREG(status.st_mode))
      keep_whole(Subject::at(path, status, false));
  }
  return next(call);
}

}  // namespace

void watch_mapping_calls() {
  handle_file_operations({FileOperation::kMap}, on_job_mmap);
  process::interpose({SYS_mprotect, SYS_pkey_mprotect}, on_job_mprotect);
}

}  // namespace nv::resume

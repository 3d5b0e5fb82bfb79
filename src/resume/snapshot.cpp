#include "resume/snapshot.h"

#include "process/memory/change.h"
#include "resume/aside.h"
#include "resume/changes.h"
#include "resume/descriptors.h"
#include "resume/environment.h"
#include "resume/inputs.h"
#include "resume/mappings.h"
#include "resume/paths.h"
#include "resume/restore.h"

namespace nv::resume {
namespace {

// One that the program may only write is opened again.
void save_file(Pages& pages, int descriptor, ByteRange keys) {
  if ((os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_WRONLY | O_DIRECT)) == 0)
    return pages.save(descriptor, keys);
  const Opened readable(os::Text::of("/proc/self/fd/", descriptor), O_RDONLY);
  readable.is_open() ? pages.save(readable.number(), keys) : pages.store().log().fail(readable.number());
}

// The sections are in the memfd once this returns.
bool describe_job(int memory, os::Array<int>& saved_files, os::Array<int>& written_files) {
  Description description;
  Writer(Section::kHead)
      .put(Head{sum_of_library(), address_of(&job), used_inputs().begin, address_of(&arrive), first_vdso(),
                memory});
  Environment::describe(description);
  describe_descriptors(description);
  describe_mappings(description);
  std::swap<os::Array<int>>(saved_files, description.saved_files);
  std::swap<os::Array<int>>(written_files, description.written_files);
  return description.is_possible && !job.is_blocked;
}

}  // namespace

void cover_given_outputs() {
  for (const Given& given : job.gifts) {
    if (given.kind != Given::kFile || !given.writes) continue;
    const os::Text path = located(given.path.view());
    if (struct stat status{}; os::sys(SYS_stat, path.c_str(), &status) == 0)
      cover_output(path, status, false);
  }
}

bool take_snapshot(Pages& pages) {
  const int memory = process::memfd->number();
  os::ScopedArray<int> saved_files;
  os::ScopedArray<int> written_files;
  if (!describe_job(memory, saved_files, written_files)) return false;
  ++job.epoch;
  job.has_spawned = job.has_moved_directory = false;
  cover_given_outputs();
  for (const int descriptor : written_files) {
    if (struct stat status{}; os::sys(SYS_fstat, descriptor, &status) == 0)
      cover_output(os::path_of(descriptor), status, (os::sys(SYS_fcntl, descriptor, F_GETFL) & O_RDWR) != 0);
  }
  pages.begin_snapshot(job.epoch);
  pages.save(memory, kKeysOfMemory);
  for (size_t number = 0; number < saved_files.size(); ++number)
    save_file(pages, saved_files[number], keys_of_file(number));
  pages.end_snapshot();
  return true;
}

}  // namespace nv::resume

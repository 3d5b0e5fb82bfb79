
#include "features/resume/calls/file_ids.h"
#include "features/resume/descriptors/descriptors.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/image/environment.h"
#include "features/resume/image/image.h"
#include "features/resume/image/mappings.h"
#include "features/resume/loading/deferrable.h"
#include "features/resume/paths.h"
#include "features/resume/temporaries.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/changed_files.h"
#include "process/memory/change.h"

namespace nv::resume {
namespace {

// One that the program may only write is opened again.
void save_file(Saver& saver, int descriptor, ByteRange keys) {
  if ((os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_WRONLY | O_DIRECT)) == 0)
    return saver.save(descriptor, keys);
  saver.save(Opened(os::Text::of("/proc/self/fd/", descriptor), O_RDONLY).number(), keys);
}

// The sections are in the memfd once this returns.
bool describe_job(int memory, os::Array<int>& saved_files, CarriedFiles& carried) {
  Description description;
  Writer(Section::kHead)
      .put(Head{sum_of_library(), address_of(&job), used_inputs().begin, address_of(&arrive), first_vdso(),
                memory});
  Environment::describe(description);
  describe_descriptors(description);
  describe_file_ids();
  describe_mappings(description);
  describe_deferrable(description);
  carried.describe(description);
  std::swap<os::Array<int>>(saved_files, description.saved_files);
  return description.is_possible && !job.is_blocked;
}

}  // namespace

void cover_outputs() {
  const auto cover = [](std::string_view name, bool is_exclusive, bool is_at_rest) {
    const os::Text path = located(name);
    if (struct stat status{}; os::sys(SYS_stat, path.c_str(), &status) == 0)
      cover_output(path, status, is_exclusive, is_at_rest);
  };
  for (const Given& given : job.inherited) {
    if (given.kind == Given::kFile && given.writes) cover(given.path.view(), false, false);
  }
  for (Reader reader(*process::memfd, Section::kOutputs); !reader.is_done();) {
    const auto output = reader.take<OpenOutput>();
    cover(reader.take_bytes(), output.is_exclusive, output.is_at_rest);
  }
  watch_mapped_files();
}

bool take_snapshot(Pages& pages) {
  const int memory = process::memfd->number();
  os::ScopedArray<int> saved_files;
  CarriedFiles carried;
  job.has_unseen_names |= job.has_spawned || job.has_aliased_paths;
  if (!describe_job(memory, saved_files, carried)) return false;
  ++job.epoch;
  job.committed_at = os::read_clock(CLOCK_REALTIME);
  job.has_spawned = job.has_aliased_paths = job.has_written_disk = false;
  job.maps_files = !Reader(*process::memfd, Section::kContents).is_done();
  cover_outputs();
  Saver& saver = pages.saver();
  saver.begin_snapshot();
  for (size_t number = 0; number < saved_files.size(); ++number)
    save_file(saver, saved_files[number], keys_of_file(number));
  carried.save(saver);
  saver.end_snapshot();
  return true;
}

}  // namespace nv::resume

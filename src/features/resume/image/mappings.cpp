#include "features/resume/image/mappings.h"

#include "features/resume/calls/file_ids.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/exclusion.h"
#include "features/resume/threads/pause.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/mapping_watch.h"
#include "os/files/maps_line.h"
#include "process/memory/change.h"
#include "process/memory/files/held_files.h"

namespace nv::resume {
namespace {

using process::Backing;
using process::Mapping;

// In Section::kContents, each is followed by a portable path.
struct MappedFile {
  size_t number;  // In keys_of_file().
  off_t size;
  Duration modified;
  ino_t shown_inode;
};

void add_mapping(const SavedMapping& mapping, std::string_view path, Description& description) {
  description.mappings.put(mapping);
  description.mappings.put_bytes(path);
}

// No call tells of what is written through the mapping, so the whole file is saved.
void describe_shared_file(int descriptor, bool is_writable, Description& description) {
  const struct stat status = os::status_of(descriptor);
  const os::Text path = os::path_of(descriptor);
  if ((os::sys(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) != O_RDWR || !S_ISREG(status.st_mode) ||
      !is_named(path, status) || std::ranges::count(description.saved_files, descriptor) != 0)
    return;
  if (!is_writable && !output_at(path, status).is_kept_whole) return;
  if (Output* output = claim_output(path, status, false)) {
    output->is_kept_whole = output->is_mapped = output->is_overwritten = true;
    output->last_write = {};
  }
  description.contents.put(MappedFile{description.saved_files.size(), status.st_size,
                                      os::to_duration(status.st_mtim), shown_id(Inode::of(status)).number});
  description.contents.put_bytes(portable(path.view()).view());
  description.saved_files.push_back(descriptor);
}

// What was mapped before the runtime woke has no descriptor, and only the kernel knows its file.
void describe_inherited(const os::MapsLine& line, ByteRange part, Description& description) {
  SavedMapping mapping{part, line.offset + (part.begin - line.range.begin), line.protection,
                       line.is_shared ? MAP_SHARED : MAP_PRIVATE, SavedMapping::kByPath};
  if (library_range().contains(part.begin)) {
    mapping.descriptor = SavedMapping::kLibrary;
    return add_mapping(mapping, {}, description);
  }
  const os::Text path = os::Text::of(line.path);
  const struct stat status = os::status_at(path.c_str());
  if (!S_ISREG(status.st_mode) || (line.is_shared && (line.protection & PROT_WRITE) != 0))
    return description.cannot_resume(
        os::Text::of("the mapping of ", path.empty() ? "unknown memory" : path.view()));
  require_input(path, status);
  add_mapping(mapping, portable(path.view()).view(), description);
}

bool has_descriptor(const Mapping& entry) {
  return entry.backing == Backing::kMemfd ||
         (entry.backing == Backing::kFile && process::held_file(entry.source).is_open());
}

// A heap has an entry for each time that it has grown, and needs just one mmap.
void describe_memory(Description& description) {
  SavedMapping run{{}, 0, PROT_NONE, MAP_SHARED, process::memfd->number()};
  for (const Mapping& entry : process::mappings.all()) {
    if (entry.backing != Backing::kMemfd) continue;
    if (entry.range.begin != run.range.end || entry.real_protection() != run.protection) {
      if (!run.range.empty()) add_mapping(run, {}, description);
      run.offset = run.range.begin = entry.range.begin;
      run.protection = entry.real_protection();
    }
    run.range.end = entry.range.end;
  }
  add_mapping(run, {}, description);
}

}  // namespace

void describe_mappings(Description& description) {
  describe_memory(description);
  for (const Mapping& entry : process::mappings.all()) {
    if (entry.backing == Backing::kSysV)
      return description.cannot_resume(os::Text::of("System V shared memory"));
    if (entry.backing == Backing::kMemfd || !has_descriptor(entry)) continue;
    const int descriptor = process::held_file(entry.source).number();
    const bool is_shared = !entry.copy_on_write;
    add_mapping({entry.range, entry.offset, entry.real_protection(),
                 (entry.flags & MAP_SYNC) != 0 ? MAP_SHARED_VALIDATE | MAP_SYNC
                 : is_shared                   ? MAP_SHARED
                                               : MAP_PRIVATE,
                 descriptor},
                {}, description);
    if (is_shared) describe_shared_file(descriptor, (entry.protection & PROT_WRITE) != 0, description);
  }
  os::MapsReader maps(os::Text::of("/proc/", Pause::witness(), "/maps").c_str());
  if (!maps.is_open())
    return description.cannot_resume(os::Text::of("a job whose mappings cannot be listed"));
  while (const std::optional<os::MapsLine> line = maps.next()) {
    if (line->is_vdso() || os::kPrivateZone.contains(line->range.begin) ||
        !kKeysOfMemory.contains(line->range.begin))
      continue;
    Address done = line->range.begin;
    for (const Mapping& entry : process::mappings.overlapping(line->range)) {
      if (!has_descriptor(entry)) continue;
      if (done < entry.range.begin) describe_inherited(*line, {done, entry.range.begin}, description);
      done = entry.range.end;
    }
    if (done < line->range.end) describe_inherited(*line, {done, line->range.end}, description);
  }
}

void watch_mapped_files() {
  for (Reader reader(*process::memfd, Section::kContents); !reader.is_done();) {
    reader.take<MappedFile>();
    watch_mapped_file(located(reader.take_bytes()));
  }
  forget_unmapped_files();
}

// Nothing is lost by restoring a file that is empty.
void check_mapped_files(Pages& pages, const os::File& memory, const Rollback& rollback) {
  const Circumstances& circumstances = rollback.circumstances();
  for (Reader reader(memory, Section::kContents); !reader.is_done();) {
    const auto saved = reader.take<MappedFile>();
    const std::string_view name = reader.take_bytes();
    const os::Text path = located(name);
    const Opened file(path, O_RDONLY);
    struct stat status {};
    if (rollback.change_of(name) == Rollback::kName || rollback.treatment_of(name) != Treatment::kUsual ||
        file.call(SYS_fstat, &status) != 0 || status.st_size == 0)
      continue;
    const bool has_own_time =
        os::to_duration(status.st_mtim) == saved.modified ||
        (circumstances.lease != 0ns && (circumstances.is_copy || circumstances.is_within_lease(status)));
    const bool is_shared = !has_own_time || rollback.is_shared(saved.shown_inode);
    if ((!is_shared && !has_writers(path, 0ms)) ||
        pages.matches(keys_of_file(saved.number), file.number(), saved.size))
      continue;
    if (is_shared) {
      refuse("another program has written to ", path,
             ", which the job has mapped. To go on, save what you need and empty it");
    }
    if (has_writers(path, 2s))
      refuse("another program has ", path, " open for writing, which the job has mapped");
  }
}

void restore_mapped_files(Pages& pages, const os::File& memory) {
  for (Reader reader(memory, Section::kContents); !reader.is_done();) {
    const auto saved = reader.take<MappedFile>();
    const os::Text path = located(reader.take_bytes());
    const Opened opened(open_own_file(path, O_RDWR));
    if (!opened.is_open()) refuse("it needs ", path, ": ", os::Errno{opened.number()});
    if (pages.matches(keys_of_file(saved.number), opened.number(), saved.size)) continue;
    // A run that is killed here must not take this for another program's writing.
    if (std::exchange(job.lease, os::kForever) != os::kForever) {
      UndoLog& log = UndoLog::of(job.durable_epoch + 1);
      log.append({Undo::kLease, {}, 0, {}, job.lease}, job.durable_epoch + 1);
      log.sync();
    }
    os::File file;
    long result = file.duplicate(opened.number());
    if (result == 0) result = file.zero({0, static_cast<size_t>(saved.size)});
    if (result == 0) pages.load(keys_of_file(saved.number), file.number());
    if (result == 0) result = file.resize(saved.size);
    if (result == 0) result = file.sync();
    if (result != 0) refuse("it needs ", path, ": ", os::Errno{result});
  }
}

}  // namespace nv::resume

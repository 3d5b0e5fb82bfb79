#include "features/resume/undo/mapping_watch.h"

#include <sys/inotify.h>
#include <sys/mman.h>

#include "features/resume/job.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/writes.h"
#include "os/files/maps_line.h"
#include "os/immortal.h"
#include "os/time_budget.h"
#include "process/memory/change.h"

namespace nv::resume {
namespace {

struct FileWatch {
  Inode file;
  int number;  // inotify's.
  int own_changes;
  // Openings that were not the program's, and have not ended as readers'. The library's own are readers.
  int other_openings;
  bool is_unsearched;  // Nobody has looked yet whether it is mapped elsewhere.
  bool is_mapped_elsewhere;
  uint64_t mapped_in;  // Both are epochs.
  uint64_t shared_in;
};

struct MappingWatches {
  os::Lock lock;
  os::Immortal<os::File> notifier;
  std::array<FileWatch, 8192> table{};
  std::atomic<size_t> count{0};
  os::TimeBudget searching_budget;

  void forget_all() {
    notifier->forget();
    count = 0;
  }
};
NV_SHARED_STATE(MappingWatches, watching, /*fork=*/os::kKept, /*resume=*/&MappingWatches::forget_all);

std::span<FileWatch> watches() { return {watching.table.data(), watching.count.load()}; }

template <class Key>
FileWatch* find_watch(const Key& key, Key FileWatch::*member) {
  const auto found = std::ranges::find(watches(), key, member);
  return found != watches().end() ? &*found : nullptr;
}

// A child's writes count as the job's.
void note_other_writer(FileWatch& watch) {
  if (!job.has_spawned && std::exchange(watch.shared_in, job.epoch) != job.epoch) log_shared(watch.file);
}

// One that closes a file which it could write may have mapped it meanwhile.
void take_event(FileWatch& watch, uint32_t mask) {
  const bool is_others = watch.other_openings > 0 || watch.is_mapped_elsewhere;
  if (((mask & IN_MODIFY) != 0 && watch.own_changes == 0) || ((mask & IN_CLOSE_WRITE) != 0 && is_others))
    note_other_writer(watch);
  if ((mask & IN_OPEN) != 0) ++watch.other_openings;
  if ((mask & IN_CLOSE) != 0 && watch.other_openings > 0) --watch.other_openings;
}

void take_events() {
  // Those of a file have no names.
  inotify_event event{};
  while (watching.notifier->call(SYS_read, &event, sizeof event) == sizeof event) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) std::ranges::for_each(watches(), note_other_writer);
    if (FileWatch* watch = find_watch(event.wd, &FileWatch::number)) take_event(*watch, event.mask);
  }
}

// Adds the files that the process can write through a mapping, unless it is one of the job's threads.
void list_files_mapped_by(std::string_view pid, ino_t own_memory, os::Array<Inode>& files) {
  const size_t count = files.size();
  os::MapsReader maps(os::Text::of("/proc/", pid, "/maps").c_str());
  while (const std::optional<os::MapsLine> line = maps.next()) {
    if (!line->is_shared) continue;
    if (line->inode == own_memory && line->path.starts_with("/memfd:")) return files.resize(count);
    // The device that the line gives is not always that of stat.
    struct stat status {};
    if ((line->protection & PROT_WRITE) != 0 &&
        std::ranges::any_of(watches(),
                            [&](const FileWatch& each) { return each.file.number == line->inode; }) &&
        os::sys(SYS_stat, os::Text::of(line->path).c_str(), &status) == 0)
      files.push_back(Inode::of(status));
  }
}

void list_files_mapped_elsewhere(os::Array<Inode>& files) {
  struct stat memory {};
  process::memfd->call(SYS_fstat, &memory);
  os::File processes;
  processes.open("/proc", O_RDONLY | O_DIRECTORY);
  processes.for_each_entry([&](std::string_view name) {
    if (name[0] >= '1' && name[0] <= '9') list_files_mapped_by(name, memory.st_ino, files);
  });
}

}  // namespace

void watch_mapped_file(const os::Text& path) {
  struct stat status {};
  if (os::sys(SYS_stat, path.c_str(), &status) != 0) return;
  const os::Locked locked(watching.lock);
  if (FileWatch* watch = find_watch(Inode::of(status), &FileWatch::file)) {
    watch->mapped_in = job.epoch;
    return;
  }
  if (watching.count == watching.table.size()) return;
  if (!watching.notifier->is_open()) {
    const Opened made(os::sys(SYS_inotify_init1, IN_NONBLOCK | IN_CLOEXEC));
    if (made.is_open()) watching.notifier->duplicate(made.number());
  }
  const long number =
      watching.notifier->call(SYS_inotify_add_watch, path.c_str(), IN_MODIFY | IN_OPEN | IN_CLOSE);
  watching.table[watching.count] = {
      Inode::of(status), static_cast<int>(number), 0, 0, true, false, job.epoch, 0};
  ++watching.count;
}

void forget_unmapped_files() {
  const os::Locked locked(watching.lock);
  size_t kept = 0;
  for (const FileWatch& watch : watches()) {
    if (watch.mapped_in == job.epoch) {
      watching.table[kept++] = watch;
    } else {
      watching.notifier->call(SYS_inotify_rm_watch, watch.number);
    }
  }
  watching.count = kept;
}

void look_for_other_writers() {
  if (watching.count == 0) return;
  const os::Locked locked(watching.lock);
  take_events();
}

// The search takes long, so the program's threads are not kept waiting for it.
void look_for_other_mappings() {
  const auto is_in_doubt = [](const FileWatch& watch) {
    return watch.shared_in != job.epoch &&
           (watch.is_unsearched || watch.is_mapped_elsewhere || watch.other_openings > 0);
  };
  const Duration start = os::now();
  if (std::ranges::none_of(watches(), is_in_doubt) || !watching.searching_budget.allows(start, 20ms)) return;
  const std::span<FileWatch> searched = watches();
  os::ScopedArray<Inode> files;
  list_files_mapped_elsewhere(files);
  watching.searching_budget.spend(start, os::now() - start);
  const os::Locked locked(watching.lock);
  for (FileWatch& watch : searched) {
    watch.is_unsearched = false;
    watch.is_mapped_elsewhere = std::ranges::count(files, watch.file) != 0;
    if (watch.is_mapped_elsewhere) note_other_writer(watch);
  }
}

void note_own_opening(Inode file) {
  if (watching.count == 0) return;
  const os::Locked locked(watching.lock);
  FileWatch* watch = find_watch(file, &FileWatch::file);
  if (watch == nullptr) return;
  take_events();
  if (watch->other_openings > 0) --watch->other_openings;
}

OwnChange::OwnChange(Inode file) {
  if (watching.count == 0) return;
  const os::Locked locked(watching.lock);
  FileWatch* watch = find_watch(file, &FileWatch::file);
  if (watch == nullptr || watch->number <= 0) return;
  take_events();
  watch_ = watch->number;
  ++watch->own_changes;
}

OwnChange::~OwnChange() {
  if (watch_ == 0) return;
  const os::Locked locked(watching.lock);
  take_events();
  // A change that was paused may end in another run, with other watches.
  if (FileWatch* watch = find_watch(watch_, &FileWatch::number); watch != nullptr && watch->own_changes > 0)
    --watch->own_changes;
}

}  // namespace nv::resume

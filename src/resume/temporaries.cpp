#include "resume/temporaries.h"

#include <sys/file.h>

#include <climits>
#include <cstdlib>

#include "resume/inputs.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "store/directory.h"

namespace nv::resume {
namespace {

constexpr size_t kMostBytes = 256 * kMiB;
constexpr size_t kMostNames = 4096;
constexpr size_t kLeftBehind = SIZE_MAX;

// In Section::kTemporaries, each is followed by its portable path and, for a link, its target.
struct Temporary {
  mode_t mode;
  ino_t inode;
  off_t size;
  Duration modified;
  size_t number;   // In keys_of_file(), or kLeftBehind.
  bool is_shared;  // The job only appends to it, and so may others.
};

// A folder that holds the job's own directory is there wherever the job is.
bool is_temporary(std::string_view path) {
  for (std::string_view rest = job.temporary_folders.view(); !rest.empty();) {
    const std::string_view folder = os::take_until(rest, ':');
    if (os::is_within(path, folder) &&
        !(os::is_within(job.root.view(), folder) && os::is_within(path, job.root.view())))
      return true;
  }
  return false;
}

template <class Visit>
void for_each_temporary(const os::File& memory, Visit visit) {
  for (Reader reader(memory, Section::kTemporaries); !reader.is_done();) {
    const auto saved = reader.take<Temporary>();
    const std::string_view path = reader.take_bytes();
    visit(saved, path, reader.take_bytes());
  }
}

bool is_from_elsewhere(const Temporary& saved, const struct stat& status) {
  return S_ISREG(saved.mode) && saved.number != kLeftBehind && !saved.is_shared &&
         status.st_ino != saved.inode;
}

long load_file(Pages& pages, const Temporary& saved, const os::Text& path) {
  const os::Text partial = os::Text::of(path, ".nvthreads");
  os::sys(SYS_unlink, partial.c_str());
  const Opened file(partial, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file.is_open()) return file.number();
  pages.load(keys_of_file(saved.number), file.number());
  long result = file.call(SYS_ftruncate, saved.size);
  const timespec times[] = {{0, UTIME_OMIT}, os::to_timespec(saved.modified)};
  file.call(SYS_fchmod, saved.mode & ALLPERMS);
  file.call(SYS_utimensat, nullptr, &times[0], 0);
  if (result == 0) result = file.call(SYS_fsync);
  return result != 0 ? result : os::sys(SYS_rename, partial.c_str(), path.c_str());
}

// The job may have left it there on an earlier visit.
void check_replaceable(Pages& pages, const Temporary& saved, const os::Text& path, const struct stat& status,
                       const Circumstances& circumstances) {
  const Opened file(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  const bool is_old = os::to_duration(status.st_mtim) <= std::max(saved.modified, job.committed_at) ||
                      circumstances.is_within_lease(status);
  if (!S_ISREG(status.st_mode) || status.st_uid != os::sys(SYS_geteuid) ||
      file.call(SYS_flock, LOCK_EX | LOCK_NB) == -EWOULDBLOCK ||
      !(is_old || pages.matches(keys_of_file(saved.number), file.number(), saved.size)))
    refuse("another program has a file where it had ", path);
}

long make_temporary(Pages& pages, const Temporary& saved, const os::Text& path, std::string_view target) {
  if (const long result = store::make_directories(parent_of(path.view()).view()); result != 0) return result;
  if (S_ISREG(saved.mode)) return load_file(pages, saved, path);
  if (S_ISLNK(saved.mode)) return os::sys(SYS_symlink, os::Text::of(target).c_str(), path.c_str());
  const long result = S_ISDIR(saved.mode) ? os::sys(SYS_mkdir, path.c_str(), 0700)
                                          : os::sys(SYS_mknod, path.c_str(), saved.mode, 0);
  return result != 0 ? result : os::sys(SYS_chmod, path.c_str(), (saved.mode & ALLPERMS) | S_IWUSR);
}

}  // namespace

void find_temporary_folders() {
  const auto add = [](const char* folder) {
    const os::Text path = folder != nullptr ? os::path_of(AT_FDCWD, folder) : os::Text();
    if (path.view().size() > 1) job.temporary_folders.add(job.temporary_folders.empty() ? "" : ":", path);
  };
  for (const char* folder : {"/tmp", "/var/tmp", "/dev/shm"}) add(folder);
  for (const char* name : {"TMPDIR", "TMP", "TEMP", "SLURM_TMPDIR", "XDG_RUNTIME_DIR"})
    add(std::getenv(name));
}

// A directory comes before what is in it, which a child may have made.
struct CarriedFiles::Walk {
  CarriedFiles& files;
  size_t next_number;
  Writer writer{Section::kTemporaries};
  os::ScopedArray<char> waiting{};
  os::HashMap<bool> is_listed{};
  size_t names = 0;
  size_t bytes = 0;

  static void add_to(os::Array<char>& list, std::string_view path) {
    list.resize(list.size() + path.size() + 1);
    *std::ranges::copy(path, list.end() - path.size() - 1).out = '\0';
  }

  void enter(const os::Text& path) {
    if (!std::exchange(is_listed[sum_of(path.view())], true)) add_to(waiting, path.view());
  }

  void visit(const os::Text& path) {
    struct stat status {};
    if (os::sys(SYS_lstat, path.c_str(), &status) != 0 || S_ISSOCK(status.st_mode) ||
        os::is_within(path.view(), settings->store.view()))
      return;
    const Output output = output_at(path, status);
    Temporary saved{status.st_mode, status.st_ino,
                    status.st_size, os::to_duration(status.st_mtim),
                    kLeftBehind,    output.has_written && output.is_only_appended()};
    const bool is_file = S_ISREG(status.st_mode);
    const size_t size = is_file ? std::min<size_t>(status.st_size, status.st_blocks * 512 + kPageSize) : 0;
    if (names < kMostNames && bytes + size <= kMostBytes &&
        (!is_file || os::sys(SYS_access, path.c_str(), R_OK) == 0)) {
      ++names;
      bytes += size;
      saved.number = is_file ? next_number++ : 0;
      if (is_file) add_to(files.paths_, path.view());
    }
    char target[PATH_MAX] = {};
    if (S_ISLNK(status.st_mode)) os::sys(SYS_readlink, path.c_str(), &target[0], sizeof target - 1);
    writer.put(saved);
    writer.put_bytes(portable(path.view()).view());
    writer.put_bytes(&target[0]);
    if (!S_ISDIR(status.st_mode) || saved.number == kLeftBehind) return;
    os::File directory;
    directory.open(path.c_str(), O_RDONLY | O_DIRECTORY);
    directory.for_each_entry([&](std::string_view name) {
      if (name != "." && name != "..") enter(os::Text::of(path, "/", name));
    });
  }
};

void CarriedFiles::describe(const Description& description) {
  first_number_ = description.saved_files.size();
  Walk walk{*this, first_number_};
  os::ScopedArray<std::string_view> made;
  list_made_paths(made);
  for (const std::string_view each : made) {
    if (const os::Text path = located(each); is_temporary(path.view())) walk.enter(path);
  }
  for (size_t done = 0; done < walk.waiting.size();) {
    const os::Text path = os::Text::of(&walk.waiting[done]);
    done += path.view().size() + 1;
    walk.visit(path);
  }
}

void CarriedFiles::save(Pages& pages) const {
  if (paths_.empty()) return;
  aside(Copies::kKept, [&] {
    size_t number = first_number_;
    for (std::string_view rest(paths_.begin(), paths_.size()); !rest.empty(); ++number) {
      const Opened file(os::Text::of(os::take_until(rest, '\0')), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
      if (file.is_open()) pages.save(file.number(), keys_of_file(number));
      if (!file.is_open() && file.number() != -ENOENT) pages.store().log().fail(file.number());
    }
  });
}

void spare_absent_temporaries(const os::File& memory, Rollback& rollback) {
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view /*target*/) {
    const os::Text path = located(name);
    struct stat status {};
    const bool is_there = os::sys(SYS_lstat, path.c_str(), &status) == 0;
    if (saved.number != kLeftBehind) {
      const bool is_absent = !is_there || is_from_elsewhere(saved, status);
      if (is_absent)
        rollback.treat(
            name, rollback.change_of(name) == Rollback::kName ? Rollback::kUnchecked : Rollback::kLeftAlone);
    } else if (!is_there && rollback.change_of(name) != Rollback::kName) {
      refuse("it needs ", path, ", which did not travel with the store: that takes ", kMostBytes / kMiB,
             " MiB of temporary files, and ", kMostNames, " names");
    }
  });
}

void restore_temporaries(Pages& pages, const os::File& memory, const Circumstances& circumstances) {
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view target) {
    const os::Text path = located(name);
    struct stat status {};
    const bool is_there = os::sys(SYS_lstat, path.c_str(), &status) == 0;
    if (saved.number == kLeftBehind || (is_there && !is_from_elsewhere(saved, status))) return;
    if (is_there) check_replaceable(pages, saved, path, status, circumstances);
    if (const long result = make_temporary(pages, saved, path, target); result != 0)
      refuse("its temporary file ", path, " cannot be made again: ", os::Errno{result});
  });
}

}  // namespace nv::resume

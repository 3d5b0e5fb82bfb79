#include "features/resume/temporaries.h"

#include <sys/file.h>

#include <climits>
#include <cstdlib>

#include "features/resume/identity/inputs.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "store/directory.h"

namespace nv::resume {
namespace {

constexpr size_t kMostBytes = 256 * kMiB;
constexpr size_t kMostNames = 4096;
constexpr size_t kLeftBehind = SIZE_MAX;

// In Section::kTemporaries, each is followed by its portable path and, for a link, its target.
struct Temporary {
  mode_t mode;  // 0 for a name that the job has made in a directory of its own, and removed again.
  uint64_t incarnation;
  off_t size;
  Duration modified;
  size_t number;   // In keys_of_file(), or kLeftBehind.
  bool is_shared;  // The job only appends to it, and so may others.
  bool is_made;    // Otherwise it may be a child's, or another program's.
};

// Tells a file from one of the same name on another node, which may well have the same inode number.
uint64_t incarnation_of(const os::Text& path) {
  struct statx status {};
  os::sys(SYS_statx, AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &status);
  const bool has_birth = (status.stx_mask & STATX_BTIME) != 0;
  return sum_of(os::Text::of(status.stx_ino, " ", has_birth ? status.stx_btime.tv_sec : job.boot, " ",
                             status.stx_btime.tv_nsec)
                    .view());
}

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

// The copy in the store takes the place of whatever a node has, unless that is the file itself.
bool is_replaced_whole(const Temporary& saved) {
  return S_ISREG(saved.mode) && saved.number != kLeftBehind && saved.is_made && !saved.is_shared;
}

bool is_from_elsewhere(const Temporary& saved, const os::Text& path) {
  return is_replaced_whole(saved) && incarnation_of(path) != saved.incarnation;
}

bool is_older_than_commit(const struct stat& status) {
  return status.st_uid == os::sys(SYS_geteuid) && os::to_duration(status.st_mtim) <= job.committed_at;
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

// The job has removed it on another node, and so all that was in it.
void remove_stale(const os::Text& path) {
  os::ScopedArray<os::Text> waiting;
  waiting.push_back(path);
  while (!waiting.empty()) {
    const os::Text last = waiting.back();
    const size_t count = waiting.size();
    long result = os::sys(SYS_unlink, last.c_str());
    if (result == -EISDIR) result = os::sys(SYS_rmdir, last.c_str());
    if (os::File directory;
        result == -ENOTEMPTY && directory.open(last.c_str(), O_RDONLY | O_NOFOLLOW) == 0) {
      directory.for_each_entry([&](std::string_view name) {
        if (name != "." && name != "..") waiting.push_back(os::Text::of(last, "/", name));
      });
    }
    if (result != 0 && waiting.size() == count)
      refuse("it has removed ", last, ", which this node still has: ", os::Errno{result});
    if (result == 0) waiting.pop_back();
  }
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
  os::HashMap<bool> is_own_directory{};
  size_t names = 0;
  size_t bytes = 0;

  void enter(const os::Text& path) {
    if (!std::exchange(is_listed[sum_of(path.view())], true)) add_path(waiting, path.view());
  }

  void put(const Temporary& saved, const os::Text& path, const char* target) {
    writer.put(saved);
    writer.put_bytes(portable(path.view()).view());
    writer.put_bytes(target);
  }

  void visit(const os::Text& path, bool is_made) {
    struct stat status {};
    if (os::sys(SYS_lstat, path.c_str(), &status) != 0) {
      if (is_made && is_own_directory[sum_of(parent_of(path.view()).view())]) put({}, path, "");
      return;
    }
    if (S_ISSOCK(status.st_mode) || os::is_within(path.view(), settings->store.view())) return;
    const Output output = output_at(path, status);
    Temporary saved{status.st_mode, incarnation_of(path),
                    status.st_size, os::to_duration(status.st_mtim),
                    kLeftBehind,    output.has_written && output.is_only_appended(),
                    is_made};
    const bool is_file = S_ISREG(status.st_mode);
    const size_t size = is_file ? std::min<size_t>(status.st_size, status.st_blocks * 512 + kPageSize) : 0;
    if (names < kMostNames && bytes + size <= kMostBytes &&
        (!is_file || os::sys(SYS_access, path.c_str(), R_OK) == 0)) {
      ++names;
      bytes += size;
      saved.number = is_file ? next_number++ : 0;
      if (is_file) add_path(files.paths_, path.view());
    }
    put(saved, path, S_ISLNK(status.st_mode) ? os::read_link(path).c_str() : "");
    if (!S_ISDIR(status.st_mode) || saved.number == kLeftBehind) return;
    is_own_directory[sum_of(path.view())] = true;
    if (!job.has_unseen_names) return;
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
  const size_t made_end = walk.waiting.size();
  for (size_t done = 0; done < walk.waiting.size();) {
    const os::Text path = os::Text::of(&walk.waiting[done]);
    done += path.view().size() + 1;
    walk.visit(path, done <= made_end);
  }
}

void CarriedFiles::save(Saver& saver) const {
  if (paths_.empty()) return;
  aside(Copies::kKept, [&] {
    size_t number = first_number_;
    for (std::string_view rest(paths_.begin(), paths_.size()); !rest.empty(); ++number) {
      const Opened file(os::Text::of(os::take_until(rest, '\0')), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
      if (file.number() != -ENOENT) saver.save(file.number(), keys_of_file(number));
    }
  });
}

void spare_absent_temporaries(const os::File& memory, Rollback& rollback) {
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view /*target*/) {
    const os::Text path = located(name);
    const bool is_there = os::link_status_at(path.c_str()).st_mode != 0;
    const bool is_renamed = rollback.change_of(name) == Rollback::kName;
    if (saved.mode == 0) return;
    if (saved.number == kLeftBehind && saved.is_made && !is_there && !is_renamed) {
      refuse("it needs ", path, ", which did not travel with the store: that takes ", kMostBytes / kMiB,
             " MiB of temporary files, and ", kMostNames, " names");
    }
    if (saved.number != kLeftBehind && (!is_there || is_from_elsewhere(saved, path)))
      rollback.treat(name, is_renamed ? Treatment::kUnchecked : Treatment::kLeftAlone);
  });
}

// What the job has not made itself is never replaced, and is made only in a directory that is not the one
// that had it.
void restore_temporaries(Pages& pages, const os::File& memory, const Rollback& rollback) {
  os::HashMap<bool> is_other_directory;
  os::HashMap<std::string_view> first_names;  // Of the files that have been made, which may have several.
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view target) {
    const os::Text path = located(name);
    struct stat status {};
    const bool is_there = os::sys(SYS_lstat, path.c_str(), &status) == 0;
    const bool has_other_parent = is_other_directory[sum_of(parent_of(path.view()).view())];
    if (S_ISDIR(saved.mode))
      is_other_directory[sum_of(path.view())] = incarnation_of(path) != saved.incarnation;
    if (saved.mode == 0 && is_there && has_other_parent && is_older_than_commit(status)) remove_stale(path);
    if (saved.mode == 0 || saved.number == kLeftBehind) return;
    const bool is_left_alone = rollback.treatment_of(name) == Treatment::kLeftAlone;
    const bool replaces = is_from_elsewhere(saved, path) || (is_replaced_whole(saved) && is_left_alone);
    if (is_there ? !replaces : !saved.is_made && !has_other_parent) return;
    if (is_there) check_replaceable(pages, saved, path, status, rollback.circumstances());
    std::string_view& first_name = first_names[saved.incarnation];
    if (is_there && !first_name.empty()) os::sys(SYS_unlink, path.c_str());
    const long result = first_name.empty() ? make_temporary(pages, saved, path, target)
                                           : os::sys(SYS_link, located(first_name).c_str(), path.c_str());
    if (result != 0) refuse("its temporary file ", path, " cannot be made again: ", os::Errno{result});
    first_name = name;
  });
  // They had to be written until now.
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view /*target*/) {
    if (S_ISDIR(saved.mode) && first_names.find(saved.incarnation) != nullptr)
      os::sys(SYS_chmod, located(name).c_str(), saved.mode & ALLPERMS);
  });
}

void note_replaced_temporaries(const os::File& memory) {
  UndoLog& log = UndoLog::of(job.epoch);
  for_each_temporary(memory, [&](const Temporary& saved, std::string_view name, std::string_view /*target*/) {
    if (is_from_elsewhere(saved, located(name))) log.append({Undo::kGiven, name}, job.epoch);
  });
  if (!log.is_synced()) log.sync();
}

}  // namespace nv::resume

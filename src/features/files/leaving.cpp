#include "features/files/leaving.h"

#include <fcntl.h>

#include "commit/commit.h"
#include "features/files/live_memory.h"
#include "features/files/sharing/children.h"
#include "features/files/sharing/sharing.h"
#include "features/files/unlocked_writes.h"

namespace nv::files {
namespace {

// It counts only while commit::own_region.notifies_at_end, which a new thread does not inherit.
NV_THREAD_STATE(bool, is_irrevocable, /*fork=*/os::kReset, /*resume=*/os::kKept);

bool write_and_note(const ManagedFile& file, const WriteBack& copy, const os::Text& path,
                    store::Error& error) {
  if (!copy.write(path, error) ||
      !copy.update_sums(at<uint64_t>(Layout(file.object, file.room).sums()), error))
    return false;
  file.record().size_on_disk = copy.record().size;
  file.record().stage = Stage::kHeld;
  file.publish();
  return true;
}

void await_region_end() {
  if (!commit::own_region.notifies_at_end) is_irrevocable = false;
  commit::notify_at_region_end();
}

bool is_idle(const ManagedFile& file) { return !is_in_use(file) && !has_borrowers(file.segment()); }

// Each step takes a FilesGuard, and a commit lies between each two. No guard can last through a commit, which
// may be waiting for a region that wants one. So the program may take the file up again meanwhile.
class Departure {
 public:
  Departure(ManagedFile& file, bool stays) : file_(file), stays_(stays) {}

  bool run(store::Error& error) {
    const bool succeeded = step(&Departure::announce, error) && commit(error) &&
                           step(&Departure::write, error) && (!must_write_ || commit(error));
    const FilesGuard guard;
    if (!has_begun_ && file_.record().stage == Stage::kWriting) set_stage(old_stage_);
    file_.is_leaving = false;
    if (succeeded && !stays_ && is_undisturbed()) drop(file_);
    commit::end_unlocked_writes();
    return succeeded;
  }

 private:
  using Step = bool (Departure::*)(WriteBack&, store::Error&);

  // Once it has been disturbed, the remaining steps are left out.
  bool is_undisturbed() {
    is_disturbed_ |= file_.changes != changes_ || !(stays_ || is_idle(file_));
    return !is_disturbed_;
  }

  void set_stage(Stage stage) const {
    file_.record().stage = stage;
    file_.publish();
  }

  bool step(Step work, store::Error& error) {
    const FilesGuard guard;
    if (work == &Departure::announce) {
      changes_ = file_.changes;
      old_stage_ = file_.record().stage;
    }
    if (!is_undisturbed()) return true;
    const os::Text store = os::Text::of(file_.record().store.view());
    commit::end_unlocked_writes();
    WriteBack copy(memory_, file_.object, store.c_str(), commit::simulated_tap());
    OwnDescriptor own(file_.inode);
    copy.go_through(own.file());
    return copy.load(error) && (this->*work)(copy, error);
  }

  bool announce(WriteBack& copy, store::Error& error) {
    const Verdict verdict = copy.examine(error);
    path_ = copy.path();
    must_write_ = verdict == Verdict::kMayWrite;
    if (must_write_) set_stage(Stage::kWriting);
    return verdict != Verdict::kRefused;
  }

  bool write(WriteBack& copy, store::Error& error) {
    if (!must_write_) return true;
    has_begun_ = true;
    return write_and_note(file_, copy, path_, error);
  }

  static bool commit(store::Error& error) {
    const long result = commit::sync_thread();
    return result == 0 || error.set(result, "cannot commit: ", os::Errno{result});
  }

  ManagedFile& file_;
  bool stays_;
  PublishedMemory memory_;
  os::Text path_;
  uint64_t changes_ = 0;
  Stage old_stage_ = Stage::kHeld;
  bool is_disturbed_ = false;
  bool must_write_ = false;
  bool has_begun_ = false;
};

// Letting a file go takes a commit, which would come between two syncs of another.
bool would_commit_others() {
  const FilesGuard guard;
  return commits_only_on_request() && std::ranges::any_of(managed_files(), [](const ManagedFile& file) {
           return file.object != 0 && !is_idle(file);
         });
}

ManagedFile* next_idle_file() {
  const FilesGuard guard;
  for (ManagedFile& file : managed_files()) {
    // Nothing tells when the last child goes, so a file that they have is looked at again next time.
    if (file.object == 0 || file.is_leaving || !file.may_be_idle || has_borrowers(file.segment())) continue;
    file.may_be_idle = false;
    if (!is_idle(file)) continue;
    file.is_leaving = true;
    return &file;
  }
  return nullptr;
}

// A file that stays is tried again at the exit, which then reports what is wrong.
void see_idle_files_off() {
  while (ManagedFile* file = next_idle_file()) {
    if (store::Error error; !Departure(*file, false).run(error) && error.code != EBUSY)
      os::warn("a file that the program has closed stays in the store: ", error.message);
  }
}

// The file is written only from a commit, and nothing keeps a child from changing the copy meanwhile.
bool write_back_managed(ManagedFile& file, store::Error& error) {
  if (has_writing_borrowers(file.segment()))
    return error.set(EBUSY, "a forked child that has written to ", file.record().path.view(),
                     " is still running");
  return Departure(file, true).run(error);
}

}  // namespace

bool has_other_threads() { return std::ranges::count_if(process::all_threads(), &process::Thread::live) > 1; }

bool is_in_use(const ManagedFile& file) { return is_mapped(file.contents()) || is_open(file.inode); }

long sync_files() {
  if (are_parents()) return sync_borrowed();
  if (!is_within_region()) {
    const long result = commit::sync_thread();
    if (result == 0) see_idle_files_off();
    return result;
  }
  await_region_end();
  commit::notify_at_region_end("it has synced a mapped file");
  return 0;
}

void let_idle_files_go() {
  if (are_parents()) return forget_idle_borrowed();
  if (is_within_region()) return await_region_end();
  if (!would_commit_others()) see_idle_files_off();
}

bool write_back_and_keep(store::Error& error) {
  return std::ranges::all_of(managed_files(), [&](ManagedFile& file) {
    return file.object == 0 || write_back_managed(file, error);
  });
}

long write_all_back() {
  if (!holds_any()) return 0;
  if (are_parents()) return part_with_borrowed();
  if (is_within_region() || has_other_threads()) {
    os::warn(
        "exec is refused while a file is mapped under NVTHREADS_FILES, unless the program has one thread "
        "and holds no lock");
    return -EBUSY;
  }
  begin_leaving_borrowers();
  if (store::Error error; !write_back_and_keep(error)) {
    os::warn("exec is refused: ", error.message);
    return error.code == EBUSY ? -EBUSY : -EIO;
  }
  finish_leaving_borrowers();
  return 0;
}

bool write_ahead_of_region(ManagedFile& file, store::Error& error) {
  if (!is_idle(file)) return error.set(EBUSY, "it is still open or mapped");
  ++file.changes;
  const ViewedMemory memory;
  WriteBack copy(memory, file.object, file.record().store.text, commit::simulated_tap());
  const Verdict verdict = copy.load(error) ? copy.examine(error) : Verdict::kRefused;
  note_irrevocable();
  return verdict == Verdict::kMayWrite ? write_and_note(file, copy, copy.path(), error)
                                       : verdict != Verdict::kRefused;
}

void note_irrevocable() {
  if (!commit::in_region()) return;
  await_region_end();
  is_irrevocable = true;
}

bool can_undo_region() { return !commit::own_region.notifies_at_end || !is_irrevocable; }

}  // namespace nv::files

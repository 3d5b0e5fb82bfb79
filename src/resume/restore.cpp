#include "resume/restore.h"

#include <memory>

#include "os/immortal.h"
#include "process/life/pause.h"
#include "resume/aside.h"
#include "resume/calls.h"
#include "resume/changes.h"
#include "resume/claim.h"
#include "resume/committer.h"
#include "resume/descriptors.h"
#include "resume/environment.h"
#include "resume/inputs.h"
#include "resume/mappings.h"
#include "resume/marks.h"
#include "resume/paths.h"
#include "resume/rollback.h"
#include "resume/snapshot.h"
#include "resume/undo_log.h"

namespace nv::resume {
namespace {

void check_identity(const Identity& saved) {
  const Identity& own = job.identity;
  if (own.program.view() != saved.program.view())
    refuse("its program is ", located(saved.program.view()), ", and not ", located(own.program.view()));
  if (own.command_sum != saved.command_sum) refuse("its command line is another: ", saved.command);
  if (own.output.view() != saved.output.view()) {
    refuse("it was started ", saved.output.empty() ? "without --output" : "with --output ",
           located(saved.output.view()));
  }
}

// A run in the wrong directory would roll back files that only have the names of the job's.
void check_directory(const Job& saved) {
  struct stat former {};
  struct stat present {};
  if (saved.store.view() == job.store.view() && os::sys(SYS_stat, saved.root.c_str(), &former) == 0 &&
      os::sys(SYS_stat, job.root.c_str(), &present) == 0 &&
      (former.st_ino != present.st_ino || former.st_dev != present.st_dev))
    refuse("it was started in ", saved.root, ", which is still there; run it there, or move that directory");
}

// So that the next commit syncs them, they go into the undo log again.
void restore_outputs(const os::File& memory) {
  for (Reader reader(memory, Section::kOutputs); !reader.is_done();) {
    const auto size = reader.take<off_t>();
    const bool is_read = reader.take<bool>();
    const os::Text path = located(reader.take_bytes());
    struct stat status {};
    long result = os::sys(SYS_stat, path.c_str(), &status);
    if (result == 0 && status.st_size > size)
      result = Opened(open_own_file(path, O_WRONLY)).call(SYS_ftruncate, status.st_size = size);
    if (result != 0) refuse("it needs ", path, ": ", os::Errno{result});
    cover_output(path, status, is_read);
  }
}

void remember_former_root(Job& target, const os::Text& root) {
  if (target.root.view() == root.view()) return;
  target.former_roots[target.moves++ % target.former_roots.size()] = target.root;
  target.root = root;
}

// The limit that counts is the one that the job gets in the end.
class MoreDescriptors {
 public:
  MoreDescriptors() {
    os::sys(SYS_getrlimit, RLIMIT_NOFILE, &limit_);
    const rlimit raised{limit_.rlim_max, limit_.rlim_max};
    os::sys(SYS_setrlimit, RLIMIT_NOFILE, &raised);
  }
  ~MoreDescriptors() { os::sys(SYS_setrlimit, RLIMIT_NOFILE, &limit_); }
  MoreDescriptors(const MoreDescriptors&) = delete;
  MoreDescriptors& operator=(const MoreDescriptors&) = delete;

 private:
  rlimit limit_{};
};

}  // namespace

void restore(Pages& pages) {
  os::Immortal<os::File> memory;
  if (const long result = memory->create_in_memory("nvthreads", kKeysOfMemory.size()); os::failed(result))
    refuse("there is no room for its memory (see ulimit -f): ", os::Errno{result});
  pages.load(kKeysOfMemory, memory->number());
  const auto head = Reader(*memory, Section::kHead).take<Head>();
  if (head.library_sum != sum_of_library()) refuse("libnvthreads.so has changed");
  Job& saved = *static_cast<Job*>(os::map_private(sizeof(Job)));
  memory->read_padded(&saved, sizeof saved, head.job);
  check_identity(saved.identity);
  check_directory(saved);
  job.epoch = saved.epoch;
  job.former_roots = saved.former_roots;
  job.moves = saved.moves;
  const os::Text root = std::exchange(job.root, saved.root);
  remember_former_root(job, root);
  const Environment environment(*memory);
  const Continued is_continued = environment.check(saved.gifts, job.gifts);

  // A replica and a backup have none.
  if (!UndoLog::has_directory())
    os::warn(settings->store,
             " has no undo log, so files that the job changed after its last commit are only cut back");
  UndoLog::open_all(false);
  const LaterChanges changed(job.epoch);
  check_inputs(*memory, head.inputs, changed, false);
  roll_back(job.epoch);
  check_inputs(*memory, head.inputs, changed, true);
  if (changed.has_spawned())
    os::warn(
        "the job had started a child process after its last commit; what that did is not taken back, and is "
        "done again");
  UndoLog::close_all();
  UndoLog::open_all(true);
  UndoLog::sync_directory();
  environment.restore_gifts(saved.gifts, job.gifts, is_continued);
  restore_outputs(*memory);
  cover_given_outputs();
  restore_mapped_files(pages, *memory);
  UndoLog::close_all();

  Switch address_space;
  Handover& handover = address_space.handover();
  handover.settings = *settings;
  handover.root = job.root;
  handover.gifts = job.gifts;
  address_space.plan(*memory, head);
  environment.restore_process();
  {
    const MoreDescriptors more;
    NewDescriptors descriptors;
    Rebuilding rebuilding{pages, *memory};
    descriptors.rebuild(rebuilding, job.gifts, is_continued);
    handover.claim = descriptors.add_spare(copy_claim());
    pages.close();
    descriptors.put_in_place();
  }
  address_space.make(head.entry);
}

void watch_calls() {
  watch_name_calls();
  watch_data_calls();
  watch_process_calls();
  watch_exec();
}

void arrive(Handover& handover) {
  *settings = handover.settings;
  remember_former_root(job, handover.root);
  job.store = settings->store;
  job.gifts = handover.gifts;
  for (Mark& mark : used_marks()) mark.use = Mark::kUnknown;
  forget_changed_files();
  follow_vdso(handover.vdso);
  process::revive();
  process::count(config::Counter::kResumes);
  adopt_claim(handover.claim);
  attach_to_descriptors();
  watch_calls();
  translate_ids();
  Pages& pages = Pages::open(false);
  UndoLog::open_all(false);
  start_committer(pages, false);
  process::continue_revived();
}

}  // namespace nv::resume

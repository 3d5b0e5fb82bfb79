#include "features/resume/image/image.h"

#include "features/resume/calls/calls.h"
#include "features/resume/calls/file_ids.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/descriptors.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/identity.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/identity/store_label.h"
#include "features/resume/image/environment.h"
#include "features/resume/image/mappings.h"
#include "features/resume/kept/going_back.h"
#include "features/resume/kept/keeping.h"
#include "features/resume/rollback/rollback.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/signals.h"
#include "features/resume/temporaries.h"
#include "features/resume/threads/pause.h"
#include "features/resume/undo/recording.h"
#include "features/resume/undo/syncing.h"
#include "os/immortal.h"
#include "process/memory/advice.h"

namespace nv::resume {
namespace {

// The store's own copy would have been used by now, if it had one.
[[noreturn]] void refuse_other_library(Pages& pages) {
  pages.close();
  hold_stop_signal();
  if (LibraryFile library; !settings->replica.empty()) hand_over_to_library_in(settings->replica, library);
  refuse("it was started by another build of NVthreads, and its store has no sound copy of that ",
         "(release 1.0.0, commit 8f8cea6, kept none). To finish it, run the same command with that build: ",
         "`make install PREFIX=DIR` in its source gives DIR/bin/nvthreads");
}

// A run in the wrong directory would roll back files that only have the names of the job's.
void check_directory(const Job& saved) {
  const std::optional<Inode> former = Inode::at(saved.root.c_str());
  const std::optional<Inode> present = Inode::at(job.root.c_str());
  if (saved.store.view() == job.store.view() && former && present && former != present)
    refuse("it was started in ", saved.root, ", which is still there; run it there, or move that directory");
}

// Returns what becomes of the descriptors that the launcher has given. Nothing is changed before all that can
// be checked has been.
Continued restore_files(Pages& pages, const os::File& memory, const Head& head, const Job& saved,
                        const Environment& environment) {
  Rollback rollback(saved);
  const Circumstances& circumstances = rollback.circumstances();
  const Continued continued = environment.check(saved.inherited, job.inherited, rollback);
  for (Reader reader(memory, Section::kOutputs); !reader.is_done();) {
    const auto output = reader.take<OpenOutput>();
    rollback.add_output(reader.take_bytes(), output.size, output.modified, output.is_exclusive,
                        output.is_at_rest);
  }
  spare_absent_temporaries(memory, rollback);
  check_inputs(memory, head.inputs, rollback, false);
  check_mapped_files(pages, memory, rollback);
  rollback.check();
  if (rollback.begin_rehearsal()) check_inputs(memory, head.inputs, rollback, true);
  rollback.end_rehearsal();

  begin_going_back();
  rollback.run();
  restore_temporaries(pages, memory, rollback);
  restore_mapped_files(pages, memory);
  check_inputs(memory, head.inputs, rollback, true);
  Rollback::finish();
  finish_going_back(pages);
  note_replaced_temporaries(memory);
  UndoLog::close_all();
  if (circumstances.has_spawned) {
    os::warn(
        "the job had started a child process after its last commit; what that did is not taken back, and is "
        "done again");
  }
  return continued;
}

void begin_undo_log() {
  UndoLog::open_all(false);
  find_unclaimed();
  UndoLog::mirror_all();
  job.undo_inode = undo_directory_inode();
  job.lease = 0ns;
  job.durable_epoch = job.epoch;
  job.has_synced_inherited = false;
  for (const Given& given : job.inherited) {
    if (given.kind == Given::kFile && given.writes) Recording().note({Undo::kGiven, given.path.view()});
  }
  cover_outputs();
  begin_keeping();
  tend_lease();
}

void remember_former_root(Job& target, const os::Text& root) {
  if (target.root.view() == root.view()) return;
  target.former_roots[target.moves++ % target.former_roots.size()] = target.root;
  target.root = root;
}

// The limit that counts is the one that the job gets in the end.
class MoreDescriptors : os::Pinned {
 public:
  MoreDescriptors() {
    os::sys(SYS_getrlimit, RLIMIT_NOFILE, &limit_);
    const rlimit raised{limit_.rlim_max, limit_.rlim_max};
    os::sys(SYS_setrlimit, RLIMIT_NOFILE, &raised);
  }
  ~MoreDescriptors() { os::sys(SYS_setrlimit, RLIMIT_NOFILE, &limit_); }

  rlim_t limit() const { return limit_.rlim_cur; }

 private:
  rlimit limit_{};
};

}  // namespace

void restore(Pages& pages, LibraryFile& stored) {
  stop_at_once_if_asked();
  choose_commit(pages);
  os::Immortal<os::File> memory;
  if (const long result = memory->create_in_memory("nvthreads", kKeysOfMemory.size()); os::failed(result))
    refuse("there is no room for its memory (see ulimit -f): ", os::Errno{result});
  load_manifest(pages, *memory);
  const auto head = Reader(*memory, Section::kHead).take<Head>();
  if (head.library_sum != sum_of_library()) refuse_other_library(pages);
  const Backlog backlog = load_first_part(pages, *memory, kPiecesPlace);
  Job& saved = *static_cast<Job*>(os::map_private(sizeof(Job)));
  memory->read_padded(&saved, sizeof saved, head.job);
  check_identity(saved.identity);
  check_directory(saved);
  job.epoch = saved.epoch;
  job.durable_epoch = std::max(job.durable_epoch.load(), saved.epoch);
  job.committed_at = saved.committed_at;
  job.former_roots = saved.former_roots;
  job.moves = saved.moves;
  const os::Text root = std::exchange(job.root, saved.root);
  remember_former_root(job, root);
  const Environment environment(*memory);
  recover_undo_directory();
  // Whoever copies a store need not sync it.
  const bool is_copy = undo_directory_inode() != saved.undo_inode;
  const Continued continued = restore_files(pages, *memory, head, saved, environment);
  if (update_label() || is_copy) sync_path(label_path(), SYS_fsync);
  if (store_library(stored) || is_copy) sync_library();

  Switch address_space;
  Handover& handover = address_space.handover();
  handover.settings = *settings;
  handover.options = options;
  handover.root = job.root;
  handover.inherited = job.inherited;
  handover.boot = job.boot;
  handover.backlog = backlog;
  environment.restore_process();
  {
    const MoreDescriptors more;
    NewDescriptors descriptors;
    Rebuilding rebuilding{pages, *memory};
    descriptors.rebuild(rebuilding, job.inherited, continued, more.limit());
    handover.renumbering = descriptors.renumbering();
    handover.claim = descriptors.add_spare(copy_claim());
    const long library = stored.copy_to_memory();
    if (os::failed(library)) refuse("its library cannot be loaded: ", os::Errno{library});
    address_space.plan(*memory, head, descriptors.add_spare(static_cast<int>(library)));
    pages.close();
    // This is the launcher's standard error, which the job may have put elsewhere.
    announce_resuming(saved.identity.command, saved.committed_at);
    descriptors.put_in_place();
  }
  address_space.make(head.entry);
}

void watch_calls() {
  watch_name_calls();
  watch_data_calls();
  watch_descriptor_calls();
  watch_listing_calls();
  watch_socket_options();
  watch_process_calls();
  watch_exec();
}

void arrive(Handover& handover) {
  *settings = handover.settings;
  options = handover.options;
  remember_former_root(job, handover.root);
  job.store = settings->store;
  job.inherited = handover.inherited;
  job.boot = handover.boot;
  for (const auto& [from, to] : handover.renumbering.all()) os::renumber_kept_descriptor(from, to);
  follow_vdso(handover.vdso);
  Environment::restore_controls();
  if (const long result = process::restore_advice(); result != 0)
    refuse("its memory cannot be locked again (see ulimit -l): ", os::Errno{result});
  withhold_backlog(handover.backlog);
  revive();
  process::count(config::Counter::kResumes);
  adopt_claim(handover.claim);
  open_status(false);
  attach_to_descriptors(handover.renumbering);
  restore_file_ids();
  watch_calls();
  translate_ids();
  Pages& pages = Pages::open(false);
  begin_backlog(pages);
  begin_undo_log();
  start_committer(pages, false);
  continue_revived();
}

}  // namespace nv::resume

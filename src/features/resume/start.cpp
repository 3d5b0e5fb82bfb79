#include <unistd.h>

#include "config/environment.h"
#include "features/resume/calls/calls.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/identity.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/identity/store_label.h"
#include "features/resume/image/environment.h"
#include "features/resume/image/image.h"
#include "features/resume/kept/going_back.h"
#include "features/resume/kept/keeping.h"
#include "features/resume/paths.h"
#include "features/resume/resume.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/saving/tracking.h"
#include "features/resume/signals.h"
#include "features/resume/status_record.h"
#include "features/resume/temporaries.h"
#include "features/resume/threads/clock_shift.h"
#include "features/resume/threads/pause.h"
#include "features/resume/threads/saved_thread.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/recording.h"
#include "process/observer.h"
#include "process/process.h"

namespace nv::resume {
namespace {

// A forked child is no job.
struct JobObserver final : process::Observer {
  bool is_job = false;

  bool snapshots_process() override { return is_job; }
  void waking() override { note_launchers_scheduling(); }
  void thread_spawning(process::ThreadIndex child) override { give_id_to(process::thread_table[child]); }
  void thread_started(bool reused) override { note_thread_start(reused); }
  void to_kernel_time(clockid_t clock, timespec& time) override { time = to_real_time(clock, time); }
  bool serves_inheriting_lock(process::Call& call, long& result) override {
    if (is_job) result = emulate_inheriting_lock(call);
    return is_job;
  }
  bool takes_signal(int signal) override { return is_job && take_signal(signal); }
  void child_reaped(bool has_failed) override { note_reaped_child(has_failed); }
  // The child may start threads, and must then stay out of the job's files.
  void forked() override { settings->stats.clear(); }
  void program_dying(int signal) override {
    if (is_job) report_death(signal);
  }
  int program_exited(int status) override {
    if (!is_job) return status;
    retire_committer();
    finish_job(status);
    return status;
  }
};
NV_SHARED_STATE(JobObserver, job_observer, /*fork=*/os::kReset, /*resume=*/os::kKept);

// The process is a program that the job has become by exec.
NV_SHARED_STATE(bool, follows_exec, /*fork=*/os::kKept, /*resume=*/os::kKept);

// It is the job's own file from then on.
void forget_given_output() {
  for (Given& given : job.inherited) {
    if (given.number == STDOUT_FILENO) given.kind = Given::kClosed;
  }
}

void open_output() {
  const Opened file(options.output, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  struct stat status {};
  long result = file.call(SYS_fstat, &status);
  if (result == 0 && !S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode))
    os::fatal("NVTHREADS_OUTPUT must be a file, which ", options.output, " is not");
  if (result == 0) result = file.call(SYS_dup2, STDOUT_FILENO);
  if (os::failed(result)) os::fatal("cannot write to ", options.output, ": ", os::Errno{result});
  mark_of(STDOUT_FILENO).is_exclusive = true;
}

void warn_of_emptied_outputs() {
  for (const Given& given : job.inherited) {
    if (given.kind != Given::kFile || !given.writes || given.appends || given.number != STDOUT_FILENO)
      continue;
    os::warn("if the shell empties ", located(given.path.view()),
             " again (with >), this job cannot be resumed; use >> or --output");
  }
}

// Finds out which job this run is, and holds its store.
void find_job(LibraryFile& stored) {
  job.root = os::current_directory();
  job.boot = boot_number();
  if (!options.output.empty() && !options.output.view().starts_with('/'))
    options.output = os::Text::of(job.root, "/", options.output);
  survey_inherited(job.inherited);
  if (!options.output.empty()) forget_given_output();
  identify_job();
  if (settings->store.empty()) settings->store = choose_store();
  job.store = settings->store;
  end_if_finished();
  insist_on_chosen_commit();
  if (settings->fresh) return;
  hand_over_to_library_in(settings->store, stored);
  if (const auto status = StatusRecord::of_store(settings->store.view()); status && status->committed_at != 0)
    stop_at_once_if_asked();
}

// Does not return if the job has a commit to go on from.
Pages& open_job() {
  LibraryFile stored;
  if (!follows_exec) find_job(stored);
  claim_job();
  Pages& pages = Pages::open(settings->fresh && !follows_exec);
  claim_job();
  if (!follows_exec && !pages.is_empty()) restore(pages, stored);
  return pages;
}

// The store is empty.
void begin_job() {
  if (options.from != 0) os::fatal(settings->store, " has no commit for NVTHREADS_FROM");
  stop_by_default();
  forget_going_back();
  begin_keeping();
  label_store();
  store_library();
  find_temporary_folders();
  if (!options.output.empty()) open_output();
  mark_inherited();
  warn_of_emptied_outputs();
}

}  // namespace

void reclaim(config::Settings& given) {
  finish_handover();
  follows_exec = inherit_job(given);
}

void start(config::Settings& given) {
  settings = &given;
  hold_stop_signal();
  Pages& pages = open_job();
  follows_exec ? store_library() : begin_job();
  open_status(!follows_exec);
  UndoLog::open_all(!follows_exec);
  find_unclaimed();
  // They are those of a job that has been given up.
  if (!follows_exec && !hand_out_unclaimed()) os::abandon_program();
  UndoLog::mirror_all();
  job.undo_inode = undo_directory_inode();
  // The programs that the job starts are no jobs, and must not find its store.
  config::remove_variables({"NVTHREADS_RESUME", "NVTHREADS_STORE", "NVTHREADS_REPLICA", "NVTHREADS_OUTPUT",
                            "NVTHREADS_FRESH", "NVTHREADS_STATS", "NVTHREADS_STOP_SIGNAL", "NVTHREADS_LOAD",
                            "NVTHREADS_KEEP", "NVTHREADS_FROM", "NVTHREADS_TRACKING", kJobVariable});
  first_cpu = arch::cpu_features();
  create_inputs();
  if (follows_exec) inherit_inputs();
  job_observer.is_job = true;
  process::observers.add(job_observer);
  watch_calls();
  process::wake();
  release_stop_signal();
  process::in_runtime(copy_vdso);
  start_committer(pages, true);
}

}  // namespace nv::resume

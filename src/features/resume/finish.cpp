#include "features/resume/resume.h"

#include <cstring>

#include "features/resume/identity/library_copy.h"
#include "features/resume/identity/store_label.h"
#include "features/resume/job.h"
#include "features/resume/rollback/rehearsal.h"
#include "features/resume/rollback/unclaimed.h"
#include "features/resume/signals.h"
#include "features/resume/status_record.h"
#include "features/resume/undo/syncing.h"
#include "features/resume/undo/undo_log.h"
#include "os/files/descriptors.h"
#include "store/holds/snapshot_files.h"

namespace nv::resume {
namespace {

os::Text finished_link() { return os::Text::of(settings->store, "/", kFinishedLink); }

void remove_in(const os::Text& directory, const char* name) {
  os::sys(SYS_unlink, os::Text::of(directory, "/", name).c_str());
}

void remove_snapshots(const os::Text& path) {
  store::Directory directory;
  if (store::Error error; directory.open(path.c_str(), store::Access::kRead, {}, nullptr, error))
    store::remove_snapshot_files(directory, error);
}

// The link "finished" outlasts all else, so that what an interruption leaves is known for what it is. The
// lock is no part of the store, and only its holder may remove it.
void empty_store() {
  sync_path(settings->store, SYS_fsync);
  UndoLog::close_all();
  Rehearsal::remove_copies();
  remove_undo_directories();
  for (const os::Text* path : {&settings->replica, &settings->store}) {
    if (path->empty()) continue;
    for (const char* name : {kLibraryFile, kStatusFile}) remove_in(*path, name);
    remove_snapshots(*path);
    for (size_t file = store::kFileCount; file-- > 0;) {
      if (store::FileId(file) != store::FileId::kLock) remove_in(*path, store::kFileNames[file]);
    }
    sync_path(*path, SYS_fsync);
    if (path == &settings->store) {
      os::sys(SYS_unlink, finished_link().c_str());
      os::sys(SYS_unlink, label_path().c_str());
    }
    remove_in(*path, store::name_of(store::FileId::kLock));
  }
}

// On NFS, a removed file keeps a name until it is closed.
void remove_directories() {
  for (const os::Text* path : {&settings->replica, &settings->store}) {
    if (!path->empty()) os::sys(SYS_rmdir, path->c_str());
  }
}

// The job must not run again, and find those files among its own.
void hand_out_after_finishing() {
  if (!has_unclaimed()) return;
  sync_path(settings->store, SYS_fsync);
  if (hand_out_unclaimed()) return;
  os::warn("the job has finished, but keeps its store, ", settings->store, "; the same command tries again");
  os::exit_process(1);
}

void report_failure(const os::Text& how, int status) {
  const bool is_repeated = publish_failure(status);
  os::warn("the job has ", how, is_repeated ? " again" : "", ", and keeps its store, ", settings->store,
           is_repeated ? "; if its last commit is bound to fail, --fresh starts it anew"
                       : "; the same command tries again from the last commit");
}

}  // namespace

void finish_job(int status) {
  status &= 0xff;
  if (status == kStoppedStatus) {
    report_failure(
        os::Text::of("failed with status 75 (given as 1, since 75 means that it has been stopped)"), status);
    os::exit_process(1);
  }
  if (status != 0) return report_failure(os::Text::of("failed with status ", status), status);
  if (!sync_changes(job.epoch - 1) || !sync_changes(job.epoch)) {
    report_failure(os::Text::of("failed to make its files durable"), 1);
    os::exit_process(1);
  }
  publish_finish();
  os::sys(SYS_symlink, os::Text::of(job.identity.output_key).c_str(), finished_link().c_str());
  hand_out_after_finishing();
  job.is_over = true;
  empty_store();
  os::close_kept_descriptors();
  remove_directories();
}

// Whoever has sent another signal knows why.
void report_death(int signal) {
  constexpr int kFailures[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};
  if (std::ranges::count(kFailures, signal) != 0)
    report_failure(os::Text::of("died of SIG", sigabbrev_np(signal)), 128 + signal);
}

void end_if_finished() {
  char text[64] = {};
  const auto is_finished = [&] {
    return os::sys(SYS_readlink, finished_link().c_str(), &text[0], sizeof text - 1) > 0;
  };
  if (!is_finished()) return;
  // The run that is removing it may still be alive.
  store::Directory holder;
  store::Error error;
  if (!holder.open(settings->store.c_str(), store::Access::kUpdate, settings->wait, nullptr, error) &&
      error.code == EBUSY)
    os::fatal(error.message);
  if (is_finished() && undo_directory_inode() != 0) {
    UndoLog::open_all(false);
    hand_out_after_finishing();
  }
  if (is_finished()) empty_store();
  holder.close();
  remove_directories();
  std::string_view note = text;
  if (os::take_number(note) == job.identity.output_key && !settings->fresh) os::exit_process(0);
}

}  // namespace nv::resume

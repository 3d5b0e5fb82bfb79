#include "resume/finish.h"

#include "resume/aside.h"
#include "resume/job.h"
#include "resume/rollback.h"
#include "resume/undo_log.h"
#include "store/format.h"

namespace nv::resume {
namespace {

os::Text finished_link() { return os::Text::of(settings->store, "/finished"); }

// The superblock goes last, so that what an interruption leaves is still known to be ours.
void remove_store_files() {
  UndoLog::remove_directory();
  for (const os::Text* path : {&settings->replica, &settings->store}) {
    if (path->empty()) continue;
    for (size_t file = store::kFileCount; file-- > 0;)
      os::sys(SYS_unlink, os::Text::of(*path, "/", store::kFileNames[file]).c_str());
    if (path == &settings->store) os::sys(SYS_unlink, finished_link().c_str());
    os::sys(SYS_rmdir, path->c_str());
  }
}

}  // namespace

void remove_finished_job(int status) {
  sync_changes(job.epoch - 1);
  sync_changes(job.epoch);
  os::sys(SYS_symlink, os::Text::of(job.identity.command_sum, ":", status & 0xff).c_str(),
          finished_link().c_str());
  Opened(settings->store, O_RDONLY).call(SYS_fsync);
  remove_store_files();
}

void end_if_finished() {
  char text[64] = {};
  if (os::sys(SYS_readlink, finished_link().c_str(), &text[0], sizeof text - 1) <= 0) return;
  std::string_view note = text;
  const bool is_this_job = os::take_number(note) == job.identity.command_sum && !settings->fresh;
  os::take_until(note, ':');
  remove_store_files();
  if (is_this_job) os::exit_process(static_cast<int>(os::take_number(note)));
}

}  // namespace nv::resume

#include "features/resume/kept/going_back.h"

#include <unistd.h>

#include "features/resume/job.h"
#include "features/resume/kept/keeping.h"
#include "features/resume/kept/kept_record.h"
#include "features/resume/undo/syncing.h"
#include "features/resume/undo/undo_log.h"
#include "os/files/paths.h"

namespace nv::resume {
namespace {

os::Text back_link() { return undo_directory(settings->store).add("/back"); }

bool has_map(const os::Text& side, uint64_t number) {
  return !side.empty() && os::sys(SYS_access, kept_path(side.view(), number, kMapEnding).c_str(), F_OK) == 0;
}

[[noreturn]] void refuse_missing_commit() {
  os::ScopedArray<uint64_t> kept;
  list_kept(settings->store.view(), kept);
  os::Text others = os::Text::of("it keeps none (see --keep)");
  if (!kept.empty()) others = os::Text::of("it keeps ", kept[0], " to ", kept.back());
  os::fatal(settings->store, " has no commit ", options.from, " for NVTHREADS_FROM; ", others);
}

// After a change that has this result.
void settle_undo_directory(long result) {
  if (result == 0) result = sync_path(undo_directory(settings->store), SYS_fsync);
  if (result != 0) refuse("it cannot write to ", undo_directory(settings->store), ": ", os::Errno{result});
}

}  // namespace

void insist_on_chosen_commit() {
  if (options.from == 0 || has_map(settings->store, options.from) || has_map(settings->replica, options.from))
    return;
  const std::optional<StatusFile> status = StatusFile::of_store(settings->store.view());
  if (!status || status->activity.commit != options.from) refuse_missing_commit();
}

void choose_commit(Pages& pages) {
  uint64_t chosen = options.from;
  uint64_t latest = pages.epoch();
  if (const os::Text link = os::read_link(back_link()); !link.empty()) {
    std::string_view text = link.view();
    chosen = os::take_number(text);
    os::take_until(text, ' ');
    latest = os::take_number(text);
    if (options.from != 0 && options.from != chosen)
      os::fatal("the job in ", settings->store, " has begun to go back to commit ", chosen,
                "; resume it from there first");
  }
  if (chosen == 0 || chosen == latest) return;
  recover_undo_directory();
  if (chosen > latest || !has_map(settings->store, chosen)) refuse_missing_commit();
  os::ScopedArray<store::Page> map;
  if (!read_kept_map(chosen, map))
    refuse(kept_path(settings->store.view(), chosen, kMapEnding), " is damaged");
  pages.replace_map(map);
  job.durable_epoch = latest;
}

bool goes_back() { return job.epoch < job.durable_epoch; }

bool has_begun_going_back() { return !os::read_link(back_link()).empty(); }

void begin_going_back() {
  if (!goes_back()) return;
  // The replica must not be resumed from its latest commit on files that are on their way back.
  drop_mirror();
  const long linked = os::sys(SYS_symlink, os::Text::of(job.epoch, " ", job.durable_epoch.load()).c_str(),
                              back_link().c_str());
  settle_undo_directory(linked == -EEXIST ? 0 : linked);
  for (uint64_t number = job.durable_epoch; number > job.epoch; --number)
    os::sys(SYS_unlink, kept_path(settings->store.view(), number, kMapEnding).c_str());
}

void finish_going_back(Pages& pages) {
  if (!goes_back()) return;
  pages.commit_replaced_map();
  settle_undo_directory(os::sys(SYS_unlink, back_link().c_str()));
}

void forget_going_back() { os::sys(SYS_unlink, back_link().c_str()); }

}  // namespace nv::resume

// How mapped files join the runtime.
#include <cstdlib>

#include "config/environment.h"
#include "features/files/daemon.h"
#include "features/files/files.h"
#include "features/files/options.h"
#include "features/files/stored/record.h"
#include "process/long_lock.h"
#include "process/self.h"
#include "runtime/damage.h"
#include "runtime/feature.h"
#include "runtime/runtime.h"
#include "runtime/setting_checks.h"

namespace nv::files {
namespace {

using runtime::Plan;

bool is_used() { return !options.globs.empty(); }

struct Feature final : runtime::Feature, Host {
  void add_to_plan(Plan& plan) override {
    if (!is_used()) return;
    plan.note_use("files");
    plan.needs_store = true;
    plan.needs_shared_pages |= !plan.program.uses_api;
  }

  void refuse_conflicts(const Plan& plan) override {
    if (!is_used()) return;
    if (plan.persist != config::Persist::kNamed)
      os::fatal("NVTHREADS_FILES cannot be combined with NVTHREADS_PERSIST=",
                plan.persist == config::Persist::kHeap ? "heap" : "none");
    if (plan.uses("views")) os::fatal("NVTHREADS_FILES cannot be combined with memory views");
    if (plan.uses("checked")) os::fatal("NVTHREADS_FILES cannot be combined with the checked build");
  }

  void start(const Plan& plan) override {
    if (!is_used()) return;
    files::start(*this, plan.settings, plan.program.uses_api);
    if (runtime::was_given_as_flag("files")) expect_mapping();
  }

  void run(const Plan& /*plan*/) override {
    if (!is_used()) return;
    // The later programs of a script must not discard what its earlier ones have left in their common store.
    if (prepare_store() && std::getenv("NVTHREADS_STORE") != nullptr)
      config::remove_variables({"NVTHREADS_FRESH"});
    runtime::run_now_and_in_children([] {
      runtime::need_threads();
      watch_calls();
    });
  }

  bool before_opening(const char* store, store::Error& error) override { return recover(store, error); }
  void store_recovered() override { clear_up(); }

  bool outlasts_fresh_start(std::string_view name) override { return name.starts_with(kNamePrefix); }

  bool describe_damage(store::SegmentId segment, ByteRange /*offsets*/,
                       runtime::StoredNames& names) override {
    if (store::is_file_segment(segment)) names.message.add("part of a mapped file");
    return store::is_file_segment(segment);
  }

  const char* why_region_stays() override {
    return can_undo_region() ? nullptr : "it has mapped, renamed or removed a file";
  }

  void before_daemon() override { set_files_down(); }
  void after_daemon(bool in_child) override {
    take_files_up();
    if (in_child) note_daemon();
  }

  void recover_store() override {
    const process::RuntimeScope scope;
    const process::LongLocked locked(runtime::state.open_lock);
    if (store::Error error;
        !runtime::state.store_is_ready && !recover(runtime::state.plan.settings.store.c_str(), error))
      os::fatal(error.message);
  }

  // The store opens at the first mapping, so that it belongs to the process that has a use for it.
  bool attach_store() override {
    runtime::need_store();
    return runtime::own_store();
  }
};
NV_SHARED_STATE(Feature, feature, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_FEATURE(feature);

}  // namespace
}  // namespace nv::files

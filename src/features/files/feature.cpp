// How mapped files join the runtime.
#include <unistd.h>

#include <cstdlib>

#include "commit/succession/heir.h"
#include "config/environment.h"
#include "features/files/calls/calls.h"
#include "features/files/files.h"
#include "features/files/leaving.h"
#include "features/files/options.h"
#include "features/files/sharing/children.h"
#include "features/files/sharing/direct.h"
#include "features/files/sharing/sharing.h"
#include "features/files/stored/record.h"
#include "features/files/unlocked_writes.h"
#include "os/files/paths.h"
#include "process/life/children.h"
#include "runtime/damage.h"
#include "runtime/feature.h"
#include "runtime/setting_checks.h"

namespace nv::files {
namespace {

using runtime::Plan;

bool is_used() { return !options.globs.empty(); }

void watch_calls() {
  runtime::need_threads();
  process::in_runtime(watch_borrowed_segments);
  process::in_runtime(join_family);
  watch_data_calls();
  watch_descriptor_calls();
  watch_mapping_calls();
  watch_name_calls();
}

struct StoreObserver final : commit::Observer {
  bool opens_store_late() override { return true; }
  bool has_named_objects() override { return are_files_set_down(); }
  bool bars_heir(const char*& reason) override {
    if (holds_any()) reason = "it shares mapped files with its parent";
    return holds_any();
  }
  bool tend(config::Counters& counters) override { return serve_borrowers(counters); }

  void program_exited() override {
    if (commit::heir != commit::Heir::kNone) return;
    // Another process may have had a use for them, or an earlier run whose store this one has recovered.
    if (expects_mapping && !state.has_mapped_chosen && !process::has_started_process &&
        os::sys(SYS_access, settings().store.c_str(), F_OK) != 0)
      os::warn("NVTHREADS_FILES had no effect: the program made no shared writable mapping of ",
               options.globs);
    write_back_at_exit();
  }

  bool expects_mapping = false;  // This is plainly the program that the globs are meant for.
};

struct Feature final : runtime::Feature {
  void add_to_plan(Plan& plan) override {
    if (!is_used()) return;
    plan.note_use("files");
    plan.needs_store = true;
    plan.needs_shared_pages |= !plan.program.uses_api;
  }

  void refuse_conflicts(const Plan& plan) override {
    if (!is_used()) return;
    if (plan.persist() != config::Persist::kNamed)
      os::fatal("NVTHREADS_FILES cannot be combined with NVTHREADS_PERSIST=",
                plan.persist() == config::Persist::kHeap ? "heap" : "none");
    if (plan.uses("views")) os::fatal("NVTHREADS_FILES cannot be combined with memory views");
    if (plan.uses("checked")) os::fatal("NVTHREADS_FILES cannot be combined with the checked build");
  }

  void start(const Plan& /*plan*/) override {
    if (!is_used()) return;
    state.first_directory = os::current_directory();
    observer.expects_mapping = runtime::was_given_as_flag("files");
    commit::observers.add(observer);
    add_file_segment_kind();
    watch_unlocked_writes();
    watch_forks();
    start_family();
  }

  void run(const Plan& /*plan*/) override {
    if (!is_used()) return;
    // The store opens in a system call, which is too late for this.
    if (os::Text reason; !commit::planned_policy().load_libraries(reason))
      os::fatal("NVTHREADS_FILES: ", reason);
    // The later programs of a script must not discard what its earlier ones have left in their common store.
    if (prepare_store() && std::getenv("NVTHREADS_STORE") != nullptr)
      config::remove_variables({"NVTHREADS_FRESH"});
    runtime::run_now_and_in_children(watch_calls);
  }

  bool before_opening(const char* store, store::Error& error) override {
    return !is_used() || recover(store, error);
  }
  void store_recovered() override {
    if (is_used()) clear_up();
  }

  bool outlasts_fresh_start(std::string_view name) override { return name.starts_with(kNamePrefix); }

  bool describe_damage(store::SegmentId segment, ByteRange /*offsets*/,
                       runtime::StoredNames& names) override {
    if (is_file_segment(segment)) names.message.add("part of a mapped file");
    return is_file_segment(segment);
  }

  const char* why_region_stays() override {
    return can_undo_region() ? nullptr : "it has mapped, renamed or removed a file";
  }

  void before_daemon() override { set_files_down(); }
  void after_daemon(bool in_child) override {
    take_files_up();
    if (!in_child || !are_parents()) return;
    os::warn(
        "after daemon(), files that were mapped before it are written only at a sync and at the end, so ",
        "SIGKILL loses all since the last sync. Call daemon() with one thread, no lock and no child ",
        "(NVTHREADS_FILES)");
  }

  StoreObserver observer;
};
NV_FEATURE(Feature, feature);

}  // namespace
}  // namespace nv::files

// How readers join the runtime.

#include "runtime/feature.h"
#include "features/readers/held_state.h"
#include "features/readers/options.h"
#include "features/readers/readers.h"
#include "runtime/setting_checks.h"

namespace nv::readers {
namespace {

using config::Persist;
using runtime::Plan;
using runtime::Scope;

struct CommitEvents final : commit::Observer {
  bool bars_heir(const char*& reason) override {
    reason = "its parent only reads the store";
    return true;
  }

  // The hold would end by itself, but only a writer would then give back the disk space.
  void program_exited() override {
    if (commit::has_store()) held_state.close_at_exit();
  }
};

struct Feature final : runtime::Feature {
  // A reader is the writer's program with one more variable, so how that one commits is no business of its
  // own. It reads a persistent heap as it does any other objects, and its own malloc is volatile.
  void amend_settings(config::Settings& settings) override {
    if (!options.is_on()) return;
    if (settings.persist == Persist::kHeap) settings.persist.reset();
    settings.stores = config::Stores::kAuto;
    settings.sync = config::Sync::kBackground;
  }

  void add_to_plan(Plan& plan) override {
    if (!options.is_on()) return;
    plan.note_use("readers");
    plan.why_nothing_persists = "nothing persists in a reader that has no names";
    plan.why_read_only = options.snapshot.empty() ? "NVTHREADS_READ_ONLY" : "NVTHREADS_SNAPSHOT";
    plan.policy = &read_only_policy();
    plan.open_store = open_store;
  }

  void check_settings(runtime::SettingChecks& checks) override {
    if (!options.is_on()) return;
    for (const char* setting : {"read-only", "snapshot"})
      checks.unless(checks.plan.has_names(), setting, Scope::kPlainlyTheProgram, "the program has no names");
    checks.unless(!checks.plan.settings.fresh, "fresh", Scope::kEvery, "a reader discards nothing");
  }

  void start(const Plan& /*plan*/) override {
    if (options.is_on()) commit::observers.add(observer);
  }

  void refuse_conflicts(const Plan& plan) override {
    if (!options.is_on()) return;
    const std::pair<bool, const char*> conflicts[] = {
        {!options.read_only && plan.settings.was_given("read-only"), "NVTHREADS_READ_ONLY=0"},
        {plan.settings.persist == Persist::kNone, "NVTHREADS_PERSIST=none"},
        {plan.keeps_all_memory, "NVTHREADS_RESUME"},
        {plan.uses("files"), "NVTHREADS_FILES"},
        {plan.uses("views"), "memory views"},
        {plan.uses("checked"), "the checked build"},
        {!plan.settings.simulation.empty(), "nvthreads crashtest"},
    };
    for (const auto& [is_asked, what] : conflicts) {
      if (is_asked) os::fatal(plan.why_read_only, " cannot be combined with ", what);
    }
  }

  CommitEvents observer;
};
NV_FEATURE(Feature, feature);

}  // namespace
}  // namespace nv::readers

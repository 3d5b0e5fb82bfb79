// How ordinary threads join the runtime.

#include "runtime/feature.h"
#include "features/ordinary/blocks.h"
#include "features/ordinary/endings.h"
#include "features/ordinary/options.h"
#include "features/ordinary/regions.h"
#include "features/ordinary/tools/tool.h"
#include "process/self.h"
#include "runtime/setting_checks.h"

namespace nv::ordinary {

NV_SHARED_STATE(OrdinaryThreads, threads, /*fork=*/os::kKept, /*resume=*/os::kKept);

void OrdinaryThreads::publish_early(commit::Key key) { tool->name_changed(key); }
void OrdinaryThreads::acquire(commit::Key key) { tool->name_sought(key); }
void OrdinaryThreads::write(void* to, const void* from, size_t size) { move_for_program(to, from, size); }

namespace {

using runtime::Plan;

// It is only ever planned, and never takes effect.
class Policy final : public commit::PagePolicy {
 public:
  constexpr Policy() : PagePolicy({.name = "ordinary"}) {}
};
constinit const Policy kPolicy;

bool is_used() { return commit::substitute != nullptr; }
bool has_tool() { return tool->name() != nullptr; }

const char* what_is_given_up(const Plan& plan) {
  if (!plan.has_names()) return "nothing persists, since the program has no names";
  if (plan.why_read_only != nullptr) return "the whole store is loaded as it opens";
  return "only nvsync() and exit commit, so a crash loses all since then, and nvabort() ends the program";
}

struct Feature final : runtime::Feature {
  void add_to_plan(Plan& plan) override {
    choose_tool();
    if (has_tool() && options.threads == Threads::kProcesses)
      os::fatal("NVTHREADS_THREADS=processes cannot work under ", tool->name());
    if (!has_tool() && options.threads != Threads::kOrdinary) return;
    plan.note_use("ordinary");
    if (plan.policy == nullptr) plan.policy = &kPolicy;
    plan.why_nothing_persists = "nothing persists in a program that has ordinary threads and no names";
    commit::use_substitute(threads);
    commit::layer.client_zone = kTables.begin;
    process::take_turn = run_in_turn;
    start_tool();
    start_regions();
    refuse_other_features(plan);
  }

  // The others would first object for reasons of their own.
  static void refuse_other_features(const Plan& plan) {
    const std::pair<bool, const char*> conflicts[] = {
        {plan.settings.persist == config::Persist::kHeap, "NVTHREADS_PERSIST=heap"},
        {plan.settings.sync == config::Sync::kUnlock, "NVTHREADS_SYNC=unlock"},
        {plan.keeps_all_memory, "NVTHREADS_RESUME"},
        {plan.uses("files"), "NVTHREADS_FILES"},
        {plan.uses("spaces"), "spaces and pools"},
        {plan.uses("views"), "memory views"},
        {plan.uses("checked"), "the checked build"},
    };
    for (const auto& [is_asked, what] : conflicts) {
      if (is_asked) commit::refuse_with_substitute(what);
    }
  }

  // The program's own defaults are for the way in which it usually runs, and a crash test sets an interval.
  void check_settings(runtime::SettingChecks& checks) override {
    const config::Settings& settings = checks.plan.settings;
    for (const auto& [name, is_harmless] : {std::pair{"pages", settings.pages == config::Pages::kAuto},
                                            {"interval", !settings.simulation.empty()}}) {
      const bool is_own = (settings.from_environment & config::find_option(name)->bit()) == 0;
      checks.unless(!is_used() || is_harmless || is_own, name, runtime::Scope::kPlainlyTheProgram,
                    "ordinary threads commit only at nvsync() and exit");
    }
  }

  void start(const Plan& plan) override {
    if (!is_used()) return;
    watch_for_endings();
    if (has_tool()) watch_blocks();
    if (options.threads != Threads::kAuto) return;
    os::warn("under ", tool->name(), ", threads are ordinary: ", what_is_given_up(plan));
  }

  void store_recovered() override {
    if (is_used() && has_tool()) show_stored_blocks();
  }

  void before_daemon() override {
    if (is_used()) prepare_daemon();
  }

  void after_daemon(bool in_child) override {
    if (is_used()) finish_daemon(in_child);
  }
};
NV_FEATURE(Feature, feature);

}  // namespace
}  // namespace nv::ordinary

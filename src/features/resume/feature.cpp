// How jobs join the runtime.

#include "runtime/feature.h"
#include "features/resume/options.h"
#include "features/resume/requests.h"
#include "features/resume/resume.h"
#include "runtime/runtime.h"
#include "runtime/setting_checks.h"
#include "runtime/store_choice.h"

namespace nv::resume {
namespace {

using runtime::Plan;
using runtime::Scope;

struct Feature final : runtime::Feature {
  void amend_settings(config::Settings& settings) override { reclaim(settings); }

  void see_import(std::string_view function, runtime::Program& /*program*/) override {
    calls_abort |= function == "nvabort";
  }

  void add_to_plan(Plan& plan) override {
    if (!options.is_on) return;
    plan.keeps_all_memory = true;
    plan.sync = commit_and_wait;
  }

  void check_settings(runtime::SettingChecks& checks) override {
    const config::Settings& settings = checks.plan.settings;
    for (const char* name : {"load", "stop-signal", "keep", "from", "tracking"})
      checks.unless(options.is_on, name, Scope::kFirstWithThreads, "it needs NVTHREADS_RESUME=1");
    if (!options.is_on) return;
    checks.unless(settings.persist != config::Persist::kNone, "persist", Scope::kEvery,
                  "NVTHREADS_RESUME keeps all memory");
    checks.unless(settings.nvm_delay_ns == 0, "nvm-delay-ns", Scope::kEvery,
                  "NVTHREADS_RESUME emulates no latency");
    checks.unless(!settings.checks, "checks", Scope::kEvery,
                  "with NVTHREADS_RESUME, malloc is the C library's");
  }

  void refuse_conflicts(const Plan& plan) override {
    if (!options.is_on) {
      if (!options.output.empty()) os::fatal("NVTHREADS_OUTPUT needs NVTHREADS_RESUME=1");
      return;
    }
    const config::Settings& settings = plan.settings;
    const std::pair<bool, const char*> conflicts[] = {
        {settings.pages == config::Pages::kTracked,
         "NVTHREADS_PAGES=tracked: a commit does not wait for locks"},
        {settings.pages == config::Pages::kPrivate,
         "NVTHREADS_PAGES=private: a commit does not wait for locks"},
        {settings.sync == config::Sync::kUnlock, "NVTHREADS_SYNC=unlock: a commit does not wait for locks"},
        {plan.uses("files"), "NVTHREADS_FILES: a job's files are rolled back to its last commit already"},
        {!settings.simulation.empty(), "nvthreads crashtest: a job's files are not on the simulated medium"},
        {settings.fresh && options.from != 0, "both NVTHREADS_FRESH and NVTHREADS_FROM"},
        {plan.uses("views"), "memory views"},
        {plan.uses("checked"), "the checked build"},
        {plan.program.uses_api || settings.persist == config::Persist::kNamed,
         "named memory, spaces or pools: a finished job's store is removed"},
        {calls_abort, "nvabort() or nv::region: only named memory can be taken back"},
    };
    for (const auto& [is_asked, what] : conflicts) {
      if (is_asked) os::fatal("NVTHREADS_RESUME cannot be combined with ", what);
    }
  }

  void run(const Plan& /*plan*/) override {
    if (!options.is_on) return;
    runtime::insert_rank(options.output, "NVTHREADS_OUTPUT");
    resume::start(runtime::state.plan.settings);
  }

  bool calls_abort = false;
};
NV_FEATURE(Feature, feature);

}  // namespace
}  // namespace nv::resume

// How the checked build joins the runtime.

#include "runtime/feature.h"
#include "features/checked/checked.h"
#include "features/checked/options.h"
#include "features/checked/shadow.h"
#include "heap/guards.h"
#include "runtime/setting_checks.h"

namespace nv::checked {

NV_SHARED_STATE(bool, is_used, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using runtime::Plan;

struct Feature final : runtime::Feature {
  void see_import(std::string_view function, runtime::Program& /*program*/) override {
    is_used |= function == "nvchecked_start";
  }

  void add_to_plan(Plan& plan) override {
    if (!is_used) return;
    plan.note_use("checked");
    plan.needs_checks = true;
  }

  void check_settings(runtime::SettingChecks& checks) override {
    constexpr runtime::Scope kOwn = runtime::Scope::kPlainlyTheProgram;
    const bool wants_dangling = options.dangling != Dangling::kOff;
    checks.unless(is_used, "quarantine", kOwn, "the program is not a checked build");
    checks.unless(is_used || !wants_dangling, "dangling", kOwn, "the program is not a checked build");
    checks.unless(checks.plan.persist() == config::Persist::kNamed || !wants_dangling, "dangling", kOwn,
                  "it needs NVTHREADS_PERSIST=named");
    checks.unless(!is_used || checks.plan.settings.checks, "checks", kOwn, "a checked build needs them");
  }

  void start(const Plan& plan) override {
    if (!is_used) return;
    heap::guards.least_slack = kRedZoneSize;
    map_shadow();
    start_quarantine();
    if (plan.persist() == config::Persist::kNamed && options.dangling != Dangling::kOff)
      watch_for_dangling_pointers();
  }

  void store_recovered() override {
    if (is_used) adopt_stored_heap();
  }
};
NV_FEATURE(Feature, feature);

}  // namespace
}  // namespace nv::checked

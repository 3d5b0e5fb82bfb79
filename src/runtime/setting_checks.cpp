#include "runtime/setting_checks.h"

#include <fcntl.h>

#include <cstdlib>
#include <tuple>

#include "config/environment.h"
#include "os/files/file.h"
#include "os/state.h"
#include "runtime/feature.h"
#include "runtime/persistence_choice.h"

namespace nv::runtime {
namespace {

using config::Persist;
using config::Settings;

struct Refusals {
  os::Text at_first_thread;
  uint64_t flags = 0;  // Those of `nvthreads run`, as a sum of Option::bit().
};
NV_SHARED_STATE(Refusals, refusals, /*fork=*/os::kKept, /*resume=*/os::kKept);

uint64_t from_environment_with(const Settings& settings, config::Trait trait) {
  uint64_t bits = 0;
  for (const config::Option& option : config::options())
    bits |= (option.traits & trait) != 0 ? option.bit() : 0;
  return bits & settings.from_environment;
}

void check_own_settings(const SettingChecks& checks) {
  const auto& [settings, program] = std::tie(checks.plan.settings, checks.plan.program);
  const bool is_switched_off = settings.persist == Persist::kNone;
  const bool persists = checks.plan.persist() != Persist::kNone || checks.plan.keeps_all_memory;
  const Scope of_stores = is_switched_off ? Scope::kEvery : Scope::kFirstWithThreads;
  const char* const why = is_switched_off ? "NVTHREADS_PERSIST is none" : checks.plan.why_nothing_persists;
  checks.unless(persists, "store", of_stores, why);
  checks.unless(persists, "replica", of_stores, why);
  checks.unless(persists || settings.pages == config::Pages::kAuto, "pages", of_stores, why);
  const bool leaves_stores = settings.stores == config::Stores::kAuto;
  checks.unless(persists || leaves_stores, "stores", of_stores, why);
  checks.unless(leaves_stores || choose_policy(checks.plan)->writes_through_alias, "stores", of_stores,
                "the program does not have tracked pages");
  checks.unless(persists || settings.sync == config::Sync::kBackground, "sync", of_stores, why);
  checks.unless(!is_switched_off, "wait", Scope::kEvery, why);
  checks.unless(persists, "interval", of_stores, why);
  checks.unless(persists, "log-size", of_stores, why);
  checks.unless(persists || !settings.fresh, "fresh", of_stores, why);
  checks.unless(persists || settings.nvm_delay_ns == 0, "nvm-delay-ns", of_stores, why);
  checks.unless(persists || program.uses_api || !settings.checks, "checks", Scope::kFirstWithThreads, why);
  checks.unless(checks.plan.persist() != Persist::kHeap || program.uses_api || !settings.store.empty(),
                "replica", Scope::kPlainlyTheProgram,
                "it needs NVTHREADS_STORE, since a temporary store has no replica");
  checks.unless(persists && settings.store.view().starts_with(settings.simulation.view()), "simulation",
                Scope::kPlainlyTheProgram, "only nvthreads crashtest sets it, with a store of its own");
}

bool parent_was_given(const os::Text& variable) {
  os::File file;
  if (file.open(os::Text::of("/proc/", os::sys(SYS_getppid), "/environ").c_str(), O_RDONLY) != 0)
    return false;
  // The kernel allows no more, however large the stack may be.
  const os::ScopedArray<char> entries(6 * kMiB);
  const long size = file.read_at(entries.begin(), entries.size(), 0);
  for (std::string_view rest(entries.begin(), std::max(size, 0L)); !rest.empty();) {
    std::string_view entry = os::take_until(rest, '\0');
    if (os::take_until(entry, '=') == variable.view()) return true;
  }
  return false;
}

uint64_t bits_in(std::string_view variable) {
  const char* note = std::getenv(variable.data());
  std::string_view digits = note != nullptr ? note : "";
  return os::take_number(digits);
}

// What this program has a use for must not stop the programs that it starts.
void note_accepted(const Settings& settings) {
  const uint64_t accepted = from_environment_with(settings, config::kPassedOn);
  if (const uint64_t earlier = bits_in(config::kAcceptedVariable); (accepted & ~earlier) != 0)
    setenv(config::kAcceptedVariable.data(), os::Text::of(accepted | earlier).c_str(), 1);
}

}  // namespace

void SettingChecks::unless(bool takes_effect, std::string_view setting, Scope scope,
                           const char* reason) const {
  if (takes_effect || !plan.settings.was_given(setting)) return;
  const config::Option& option = *config::find_option(setting);
  const bool is_own = (plan.settings.from_environment & option.bit()) == 0;
  // The program's own defaults are for the way in which it usually runs.
  const bool is_overridden = from_environment_with(plan.settings, config::kSetsMode) != 0;
  // NVTHREADS_STORE may be exported for all programs, and one that persists nothing loses nothing by it.
  const uint64_t excused =
      (bits_in(config::kAcceptedVariable) | config::find_option("store")->bit()) & ~refusals.flags;
  if (is_own ? is_overridden : (excused & option.bit()) != 0) return;
  const os::Text name = is_own ? os::Text::of(option.name, " in nvthreads_options") : option.variable();
  const os::Text refusal = os::Text::of(name, " would have no effect: ", reason);
  if (is_own || plan.program.is_linked || scope == Scope::kEvery ||
      (was_run && (scope == Scope::kWithThreads || !may_start_programs())))
    os::fatal(refusal);
  const bool is_first = scope == Scope::kFirstWithThreads && (was_run || !parent_was_given(name));
  if (refusals.at_first_thread.empty() &&
      (scope == Scope::kWithThreads || is_first || was_given_as_flag(option.name)))
    refusals.at_first_thread = refusal;
}

void check_settings(const Plan& plan) {
  SettingChecks checks{plan, std::getenv(config::kRunVariable.data()) != nullptr};
  refusals.flags = bits_in(config::kRunVariable);
  if (checks.was_run) config::remove_variables({config::kRunVariable});
  if (plan.settings.given == 0) return;
  check_own_settings(checks);
  for (Feature* feature : features()) feature->check_settings(checks);
  if (plan.program.is_linked) note_accepted(plan.settings);
}

bool was_given_as_flag(std::string_view setting) {
  return (refusals.flags & config::find_option(setting)->bit()) != 0;
}

void check_settings_for_threads() {
  if (!refusals.at_first_thread.empty()) os::fatal(refusals.at_first_thread);
}

}  // namespace nv::runtime

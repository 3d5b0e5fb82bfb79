#include "api/setting_checks.h"

#include <fcntl.h>

#include <cstdlib>

#include "api/persistence_choice.h"
#include "config/environment.h"
#include "os/files/file.h"

namespace nv::api {
namespace {

using config::Persist;
using config::Settings;

// Which processes a complaint holds for. Each includes those of the next.
enum class Scope : uint8_t {
  kEvery,
  kWithThreads,        // And the one that `nvthreads run` has started.
  kFirstWithThreads,   // Unless it has inherited the variable.
  kPlainlyTheProgram,  // Linked, or started by `nvthreads run` and either threaded or unable to start
                       // another.
};

struct Complaint {
  std::string_view setting;
  Scope scope;
  const char* reason;
};

constinit os::Text refusal_at_first_thread;
constinit uint64_t flags = 0;

bool is_from_environment(const Settings& settings, std::string_view name) {
  return (settings.from_environment & config::find_option(name)->bit()) != 0;
}

// Calls complain(a Complaint) for each setting that would be ignored if it had been given. One that asks for
// what is so anyway is not ignored.
template <class Complain>
void for_each_complaint(const Settings& settings, const Program& program, Complain complain) {
  const auto unless = [&](bool takes_effect, std::string_view setting, Scope scope, const char* reason) {
    if (!takes_effect) complain(Complaint{setting, scope, reason});
  };
  const bool is_switched_off = settings.persist == Persist::kNone;
  const Persist persist = settings.resume ? Persist::kHeap : choose_what_persists(settings, program);
  const bool persists = persist != Persist::kNone;
  const Scope of_stores = is_switched_off ? Scope::kEvery : Scope::kFirstWithThreads;
  const char* const nothing_persists =
      is_switched_off               ? "NVTHREADS_PERSIST is none"
      : program.has_other_allocator ? "nothing persists in a program that has its own malloc and no names"
                                    : "nothing persists in a program that has views and no names";
  unless(persists, "store", of_stores, nothing_persists);
  unless(persists, "replica", of_stores, nothing_persists);
  unless(persists || settings.pages == config::Pages::kAuto, "pages", of_stores, nothing_persists);
  unless(persists || settings.sync == config::Sync::kBackground, "sync", of_stores, nothing_persists);
  unless(!is_switched_off, "wait", Scope::kEvery, nothing_persists);
  unless(persists, "interval", of_stores, nothing_persists);
  unless(persists, "log-size", of_stores, nothing_persists);
  unless(persists || !settings.fresh, "fresh", of_stores, nothing_persists);
  unless(persists || settings.nvm_delay_ns == 0, "nvm-delay-ns", of_stores, nothing_persists);
  unless(persists || program.uses_api || !settings.checks, "checks", Scope::kFirstWithThreads,
         nothing_persists);

  unless(settings.views != config::Views::kOff, "policy", Scope::kWithThreads,
         "it needs NVTHREADS_VIEWS=auto or audit");
  unless(settings.resume, "stop-signal", Scope::kFirstWithThreads, "it needs NVTHREADS_RESUME=1");
  unless(settings.views != config::Views::kAudit || !settings.patch, "patch", Scope::kEvery,
         "an audit must see every system call trap");
  unless(!settings.resume || !is_switched_off, "persist", Scope::kEvery, "NVTHREADS_RESUME keeps all memory");
  unless(!settings.resume || settings.nvm_delay_ns == 0, "nvm-delay-ns", Scope::kEvery,
         "NVTHREADS_RESUME emulates no latency");
  unless(!settings.resume || !settings.checks, "checks", Scope::kEvery,
         "with NVTHREADS_RESUME, malloc is the C library's");

  constexpr Scope kOwn = Scope::kPlainlyTheProgram;
  // The API may be reached through dlsym.
  const bool may_use_spaces =
      program.uses_spaces || (settings.persist == Persist::kNamed && !program.uses_api);
  const bool wants_dangling = settings.dangling != config::Dangling::kOff;
  unless(may_use_spaces, "identity", kOwn, "the program has no spaces");
  unless(program.is_checked, "quarantine", kOwn, "the program is not a checked build");
  unless(program.is_checked || !wants_dangling, "dangling", kOwn, "the program is not a checked build");
  unless(persist == Persist::kNamed || !wants_dangling, "dangling", kOwn, "it needs NVTHREADS_PERSIST=named");
  unless(!program.is_checked || settings.checks, "checks", kOwn, "a checked build needs them");
  unless(persist != Persist::kHeap || program.uses_api || settings.resume || !settings.store.empty(),
         "replica", kOwn, "it needs NVTHREADS_STORE, since a temporary store has no replica");
  unless(persists && settings.store.view().starts_with(settings.simulation.view()), "simulation", kOwn,
         "only nvthreads crashtest sets it, with a store of its own");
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
  uint64_t accepted = 0;
  for (const std::string_view name : {"pages", "sync", "interval", "log-size", "nvm-delay-ns", "checks",
                                      "policy", "quarantine", "dangling", "simulation"})
    accepted |= settings.from_environment & config::find_option(name)->bit();
  if (const uint64_t earlier = bits_in(config::kAcceptedVariable); (accepted & ~earlier) != 0)
    setenv(config::kAcceptedVariable.data(), os::Text::of(accepted | earlier).c_str(), 1);
}

}  // namespace

void check_settings(const Settings& settings, const Program& program) {
  const bool was_run = std::getenv(config::kRunVariable.data()) != nullptr;
  flags = bits_in(config::kRunVariable);
  if (was_run) config::remove_variables({config::kRunVariable});
  if (settings.given == 0) return;
  // The program's own defaults are for the way in which it usually runs.
  const bool is_overridden = is_from_environment(settings, "persist") ||
                             is_from_environment(settings, "views") ||
                             is_from_environment(settings, "resume");
  // NVTHREADS_STORE may be exported for all programs, and one that persists nothing loses nothing by it.
  const uint64_t excused =
      (bits_in(config::kAcceptedVariable) | config::find_option("store")->bit()) & ~flags;
  for_each_complaint(settings, program, [&](const Complaint& complaint) {
    const config::Option& option = *config::find_option(complaint.setting);
    const bool is_own = !is_from_environment(settings, option.name);
    if (!settings.was_given(option.name) || (is_own ? is_overridden : (excused & option.bit()) != 0)) return;
    const os::Text name = is_own ? os::Text::of(option.name, " in nvthreads_options") : option.variable();
    const os::Text refusal = os::Text::of(name, " would have no effect: ", complaint.reason);
    if (is_own || program.is_linked || complaint.scope == Scope::kEvery ||
        (was_run && (complaint.scope == Scope::kWithThreads || !may_start_programs())))
      os::fatal(refusal);
    const bool is_first = complaint.scope == Scope::kFirstWithThreads && (was_run || !parent_was_given(name));
    if (refusal_at_first_thread.empty() &&
        (complaint.scope == Scope::kWithThreads || is_first || was_given_as_flag(option.name)))
      refusal_at_first_thread = refusal;
  });
  if (program.is_linked) note_accepted(settings);
}

bool was_given_as_flag(std::string_view setting) {
  return (flags & config::find_option(setting)->bit()) != 0;
}

void check_settings_for_threads() {
  if (!refusal_at_first_thread.empty()) os::fatal(refusal_at_first_thread);
}

}  // namespace nv::api

// nvthreads recover: applies a crashed store's log, and has the features finish their part.
#include <memory>

#include "cli/extension.h"
#include "cli/replica.h"
#include "cli/report.h"

namespace nv::cli {
namespace {

using Steps = std::vector<std::unique_ptr<RecoveryStep>>;

void print_outcome(const Flags& flags, bool crashed, const Steps& steps) {
  if (flags.has("json")) {
    os::Json json;
    json.add("crashed", crashed);
    for (const auto& step : steps) step->add_to(json);
    std::cout << json.finish();
    return;
  }
  const bool has_recovered = crashed || std::ranges::any_of(steps, &RecoveryStep::has_done_something);
  std::cout << printable(flags.operand(0))
            << (has_recovered ? ": recovered\n" : ": clean, so there was nothing to recover\n");
  for (const auto& step : steps) step->print_lines();
}

store::Persists parse_mode(const std::string& name) {
  for (const store::Persists mode : {store::Persists::kNamed, store::Persists::kHeap}) {
    if (name == name_of(mode)) return mode;
  }
  return store::Persists::kUnknown;
}

}  // namespace

int recover(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(
          arguments, with_features_flags("recover", {{"json"}, {"persist", "replica"}, {"store"}})))
    return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const store::Persists persists =
      flags.has("persist") ? parse_mode(flags.value("persist")) : store::Persists::kUnknown;
  if (flags.has("persist") && persists == store::Persists::kUnknown)
    return complain_of_usage("--persist takes named or heap");
  Steps steps;
  for (Extension* extension : extensions()) {
    if (const char* wrong = extension->plan_recovery(flags, *settings, steps.emplace_back()))
      return complain_of_usage(wrong);
  }
  std::erase(steps, nullptr);
  const auto store = std::make_unique<store::Store>();
  if (store::Error error;
      !Pair(flags, *settings).open(*store, error) ||
      !std::ranges::all_of(steps, [&](const auto& step) { return step->run(*store, error); }))
    return complain(error);
  if (persists != store::Persists::kUnknown) {
    if (store->directory().superblock().holds_job != 0)
      return complain(kFailed, flags.operand(0) + " holds a job, which has no mode");
    if (store::Error error; !store->set_persists(persists, error)) return complain(error);
  }
  print_outcome(flags, store->crashed(), steps);
  return kFine;
}

}  // namespace nv::cli

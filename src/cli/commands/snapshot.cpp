// nvthreads snapshot and nvthreads snapshots: taking, removing and listing.
#include "cli/holdings.h"
#include "cli/replica.h"
#include "cli/report.h"

namespace nv::cli {

int snapshot(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "remove"}, {"replica"}, {"store", "name"}}))
    return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const Pair pair(flags, *settings);
  const std::string& name = flags.operand(1);
  const bool removes = flags.has("remove");
  store::Error error;
  if (!(removes
            ? store::remove_snapshot(pair.place(), name.c_str(), error)
            : stands_alone(pair.path(0), error) && store::take_snapshot(pair.place(), name.c_str(), error)))
    return complain(error);
  if (flags.has("json")) {
    os::Json json;
    json.add("name", name, "removed", removes);
    std::cout << json.finish();
  } else {
    std::cout << printable(pair.path(0)) << (removes ? ": removed" : ": took") << " the snapshot "
              << cli::quoted(name) << '\n';
  }
  return kFine;
}

int list_snapshots(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {}, {"store"}})) return *status;
  store::Holdings holdings;
  if (store::Error error; !store::list_holdings(flags.operand(0).c_str(), holdings, error))
    return complain(error);
  if (flags.has("json")) {
    os::Json json;
    add_snapshots(holdings, json);
    std::cout << json.finish();
  } else {
    std::cout << printable(flags.operand(0)) << ": " << counted(holdings.snapshots.size(), "snapshot") << ", "
              << human_size(holdings.bytes) << " held\n";
    if (!holdings.snapshots.empty()) print_snapshots(holdings);
  }
  return kFine;
}

}  // namespace nv::cli

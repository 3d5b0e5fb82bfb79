// nvthreads backup: a copy of a store as a crash at one moment would leave it, recovered, with its snapshots.
#include "cli/holdings.h"
#include "cli/replica.h"
#include "cli/report.h"
#include "cli/whole_copy.h"

namespace nv::cli {
namespace {

struct Backup {
  // The snapshots are listed first, so that none is newer than the copy.
  bool copy_from(const std::string& path, store::Error& error) {
    store::Holdings holdings;
    if (!stands_alone(path, error) || !store::list_holdings(path.c_str(), holdings, error)) return false;
    snapshots.clear();
    for (const store::Holding& snapshot : holdings.snapshots) {
      if (!flags.has("snapshot")) snapshots.push_back({path, snapshot});
    }
    const auto fill = [&](Copy& copy) {
      const bool is_filled = read_chosen_state(flags, path, error, [&](const store::Snapshot& state) {
        return stands_alone(state.directory(), error) && copy.update(state, false, error);
      });
      bytes += copy.bytes_written();
      return is_filled;
    };
    is_opened = is_opened || open_new_directory(flags.operand(1), directory, error);
    return is_opened && write_store(directory, fill, snapshots, error);
  }

  const Flags& flags;
  store::Directory directory{};
  bool is_opened = false;
  std::vector<SnapshotSource> snapshots{};
  uint64_t bytes = 0;
};

}  // namespace

int backup(Arguments arguments) {
  Flags flags;
  if (const auto status =
          flags.parse(arguments, {{"json"}, {"replica", "snapshot"}, {"store", "destination"}}))
    return *status;
  const std::string& destination = flags.operand(1);
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const Pair pair(flags, *settings);
  store::Error error;
  store::Pairing pairing;
  if (!pair.look(pairing, error)) return complain(error);
  Backup made{flags};
  const auto copy_either = [&] {
    if (made.copy_from(pair.path(pairing.lead), error)) return true;
    if (!pairing.in_step || error.code != EIO) return false;
    os::warn(error.message, "; copying ", pair.path(1 - pairing.lead), " instead");
    return made.copy_from(pair.path(1 - pairing.lead), error);
  };
  if (!copy_either()) {
    if (made.is_opened) made.directory.remove();
    return complain(error);
  }
  if (flags.has("json")) {
    os::Json json;
    json.add("destination", destination, "bytes", made.bytes, "snapshots", made.snapshots.size());
    std::cout << json.finish();
  } else {
    std::cout << printable(destination) << ": copied " << human_size(made.bytes)
              << (made.snapshots.empty() ? "" : ", and " + counted(made.snapshots.size(), "snapshot"))
              << '\n';
  }
  return kFine;
}

}  // namespace nv::cli

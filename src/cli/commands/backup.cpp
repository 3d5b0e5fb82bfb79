// nvthreads backup: a copy of a store as a crash at one moment would leave it, recovered.
#include "cli/copy.h"
#include "cli/replica.h"
#include "cli/report.h"
#include "os/json.h"

namespace nv::cli {

int backup(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {"replica"}, {"store", "destination"}}))
    return *status;
  const std::string& destination = flags.operand(1);
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const Pair pair(flags, *settings);
  store::Error error;
  store::Pairing pairing;
  if (!pair.look(pairing, error)) return complain(error);
  store::Directory directory;
  Copy copy(directory);
  bool opened = false;
  const auto update = [&](const store::Snapshot& snapshot) {
    if (snapshot.directory().superblock().holds_job != 0) {
      return error.set(EINVAL, snapshot.directory().path(),
                       " holds a job, whose commit is of no use without its files as they were then. ",
                       "Stop it, and copy both with cp -a");
    }
    opened = opened || open_new_directory(destination, directory, error);
    return opened && copy.update(snapshot, false, error);
  };
  const auto copy_either = [&] {
    if (read_consistently(pair.path(pairing.lead), error, update)) return true;
    if (!pairing.in_step || error.code != EIO) return false;
    os::warn(error.message, "; copying ", pair.path(1 - pairing.lead), " instead");
    return read_consistently(pair.path(1 - pairing.lead), error, update);
  };
  if (!copy_either() || !copy.finish(error)) {
    if (opened) directory.remove();
    return complain(error);
  }
  if (flags.has("json")) {
    os::Json json;
    json.add("destination", destination, "bytes", copy.bytes_written());
    std::cout << json.finish();
  } else {
    std::cout << printable(destination) << ": copied " << human_size(copy.bytes_written()) << '\n';
  }
  return kFine;
}

}  // namespace nv::cli

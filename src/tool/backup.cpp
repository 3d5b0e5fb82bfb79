// nvthreads backup: a copy of a store as a crash at one moment would leave it, recovered.
#include "tool/copy.h"
#include "tool/flags.h"
#include "tool/report.h"

namespace nv::tool {

int backup(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {}, {"store", "destination"}})) return *status;
  const std::string& destination = flags.operand(1);
  store::Error error;
  store::Directory directory;
  Copy copy(directory);
  bool opened = false;
  const auto update = [&](const store::Snapshot& snapshot) {
    opened = opened || open_new_directory(destination, directory, error);
    return opened && copy.update(snapshot, false, error);
  };
  if (!read_consistently(flags.operand(0), error, update) || !copy.finish(error)) {
    if (opened) directory.remove();
    return complain(error);
  }
  if (flags.has("json")) {
    std::cout << "{\"destination\": " << json_string(destination) << ", \"bytes\": " << copy.bytes_written()
              << "}\n";
  } else {
    std::cout << printable(destination) << ": copied " << human_size(copy.bytes_written()) << '\n';
  }
  return kFine;
}

}  // namespace nv::tool

// nvthreads backup: a copy of a store as a crash at one moment would leave it, recovered.
#include <fcntl.h>

#include <filesystem>

#include "tool/copy.h"
#include "tool/replica.h"
#include "tool/report.h"

namespace nv::tool {
namespace {

// A job can be resumed only with the library that it carries.
bool copy_job_files(const std::filesystem::path& from, const std::filesystem::path& to, store::Error& error) {
  for (const char* name : store::kJobFiles) {
    std::error_code failure;
    if (!exists(from / name, failure)) continue;
    copy_file(from / name, to / name, failure);
    os::File copy;
    long result = failure ? -failure.value() : copy.open((to / name).c_str(), O_RDONLY);
    if (result == 0) result = copy.sync();
    if (result != 0) return error.set(result, "cannot copy ", (from / name).c_str(), ": ", os::Errno{result});
  }
  return true;
}

void remove_copy(const store::Directory& directory) {
  std::error_code ignored;
  for (const char* name : store::kJobFiles)
    remove(std::filesystem::path(directory.path().c_str()) / name, ignored);
  directory.remove();
}

}  // namespace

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
    opened = opened || open_new_directory(destination, directory, error);
    return opened && copy.update(snapshot, false, error);
  };
  const auto copy_either = [&] {
    if (read_consistently(pair.path(pairing.lead), error, update)) return true;
    if (!pairing.in_step || error.code != EIO) return false;
    os::warn(error.message, "; copying ", pair.path(1 - pairing.lead), " instead");
    return read_consistently(pair.path(1 - pairing.lead), error, update);
  };
  if (!copy_either() || !copy_job_files(pair.path(0), destination, error) || !copy.finish(error)) {
    if (opened) remove_copy(directory);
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

#include "cli/holdings.h"

#include <ctime>
#include <iomanip>
#include <memory>

#include "cli/report.h"

namespace nv::cli {
namespace {

std::string format_time(Duration time, const char* format, bool is_local) {
  const time_t seconds = std::chrono::duration_cast<std::chrono::seconds>(time).count();
  tm parts{};
  is_local ? localtime_r(&seconds, &parts) : gmtime_r(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace

void add_snapshots(const store::Holdings& holdings, os::Json& json) {
  json.add("held_bytes", holdings.bytes);
  json.add_objects("snapshots", holdings.snapshots, [&](const store::Holding& snapshot) {
    const std::optional time = format_time(snapshot.time, "%FT%TZ", false);
    json.add("name", snapshot.name.data(), "time", snapshot.time != 0ns ? time : std::nullopt, "bytes",
             snapshot.bytes, "own_bytes", snapshot.own_bytes);
  });
}

void add_readers(const store::Holdings& holdings, os::Json& json) {
  json.add_objects("readers", holdings.readers, [&](const store::Holding& reader) {
    json.add("pid", reader.pid, "bytes", reader.bytes, "own_bytes", reader.own_bytes);
  });
}

void print_snapshots(const store::Holdings& holdings) {
  const auto print_row = [](const std::string& time, const std::string& held, const std::string& own,
                            const std::string& name) {
    std::cout << "  " << std::left << std::setw(25) << time << std::right << std::setw(12) << held
              << std::setw(12) << own << "  " << name << '\n';
  };
  print_row("taken", "holds", "alone", "snapshot");
  for (const store::Holding& snapshot : holdings.snapshots) {
    print_row(snapshot.time != 0ns ? format_time(snapshot.time, "%F %T %z", true) : "(damaged)",
              human_size(snapshot.bytes), human_size(snapshot.own_bytes), printable(snapshot.name.data()));
  }
}

bool read_chosen_state(const Flags& flags, const std::string& path, store::Error& error,
                       const std::function<bool(const store::Snapshot&)>& work) {
  if (!flags.has("snapshot")) return read_consistently(path, error, work);
  const auto snapshot = std::make_unique<store::Snapshot>();
  return snapshot->hold(path.c_str(), {flags.value("snapshot").c_str()}, error) && work(*snapshot);
}

bool stands_alone(const store::Directory& directory, store::Error& error) {
  return directory.superblock().holds_job == 0 ||
         error.set(EINVAL, directory.path(),
                   " holds a job, whose commit is of no use without its files as they were then. ",
                   "Stop it, and copy both with cp -a");
}

bool stands_alone(const std::string& path, store::Error& error) {
  store::Directory directory;
  store::Error ignored;
  return !directory.open(path.c_str(), store::Access::kRead, {}, nullptr, ignored) ||
         !directory.read_superblock(ignored) || stands_alone(directory, error);
}

}  // namespace nv::cli

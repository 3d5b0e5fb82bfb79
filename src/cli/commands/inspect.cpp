// nvthreads inspect: a store's state and objects, and what the features add.
#include <iomanip>
#include <numeric>

#include "cli/commands/dump.h"
#include "cli/holdings.h"
#include "cli/report.h"

namespace nv::cli {
namespace {

constexpr size_t kMostListed = 1000;

struct Summary {
  std::string_view state;
  bool holds_job = false;
  uint32_t format = 0;
  std::string_view replica;
  uint64_t log_bytes = 0;
  uint64_t image_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t blocks = 0;
  uint64_t block_bytes = 0;
  std::optional<store::Status> status;
  std::string lock_place;
  std::vector<NamedObject> objects;  // By name.
  Sections sections;
};

bool summarise(const store::Snapshot& snapshot, Summary& summary, store::Error& error) {
  Census census;
  if (!take_sound_census(snapshot, census, error)) return false;
  summary = {};
  summary.state = snapshot.in_use() ? "in use" : snapshot.crashed() ? "crashed" : "clean";
  summary.holds_job = snapshot.directory().superblock().holds_job != 0;
  constexpr std::string_view kStandings[] = {"none", "in step", "out of date"};
  summary.replica = kStandings[static_cast<size_t>(snapshot.directory().superblock().lineage.standing)];
  summary.format = snapshot.directory().superblock().version;
  summary.log_bytes = snapshot.log_size();
  summary.image_bytes = std::reduce(snapshot.area_sizes().begin(), snapshot.area_sizes().end());
  summary.free_bytes = snapshot.directory().free_space();
  for (const Block& block : census.blocks) {
    if (block.state == heap::BlockState::kNameText) continue;
    ++summary.blocks;
    summary.block_bytes += block.size;
  }
  summary.status = snapshot.status();
  if (summary.status) summary.lock_place = census.describe(summary.status->region_lock);
  Reader reader(snapshot);
  for (Extension* extension : extensions()) extension->summarise(reader, census, summary.sections);
  summary.objects = std::move(census.objects);
  std::ranges::sort(summary.objects, {}, &NamedObject::name);
  return reader.is_sound(error);
}

void print_json(const Summary& summary, const store::Holdings& holdings) {
  os::Json json;
  json.add("state", summary.state, "format", summary.format);
  json.add("replica", summary.replica, "log_bytes", summary.log_bytes, "image_bytes", summary.image_bytes,
           "free_bytes", summary.free_bytes, "blocks", summary.blocks, "block_bytes", summary.block_bytes);
  if (const auto& status = summary.status) {
    json.add("lag", seconds_since(status->behind_since), "region_age", seconds_since(status->region_since),
             "region_thread", status->region_thread, "region_lock", hexadecimal(status->region_lock), "error",
             status->error == 0 ? "" : std::strerror(status->error));
  }
  json.add_objects("objects", summary.objects, [&](const NamedObject& object) { describe(object, json); });
  add_snapshots(holdings, json);
  add_readers(holdings, json);
  for (const auto& section : summary.sections) section->add_to(json);
  std::cout << json.finish();
}

void print_status(const store::Status& status, const std::string& lock_place) {
  std::cout << "lag      " << seconds_since(status.behind_since) << " s\nregions  ";
  if (status.region_thread == 0) std::cout << "none open";
  if (status.region_thread != 0)
    std::cout << "the oldest is " << seconds_since(status.region_since) << " s old, in thread "
              << status.region_thread;
  if (status.region_lock != 0) std::cout << ", with the lock at " << lock_place;
  std::cout << "\nerror    "
            << (status.error == 0 ? "none"
                                  : std::strerror(status.error) + std::string("; nothing more is committed"))
            << '\n';
}

void print_holdings(const store::Holdings& holdings) {
  if (holdings.snapshots.empty() && holdings.readers.empty()) return;
  std::cout << "held     " << human_size(holdings.bytes) << ", by "
            << counted(holdings.snapshots.size(), "snapshot") << " and "
            << counted(holdings.readers.size(), "reader") << '\n';
  for (const store::Holding& reader : holdings.readers) {
    std::cout << "reader   process " << reader.pid << " holds " << human_size(reader.bytes) << ", "
              << human_size(reader.own_bytes) << " of it alone\n";
  }
  if (holdings.snapshots.empty()) return;
  std::cout << '\n';
  print_snapshots(holdings);
}

void print_for_people(const std::string& path, const Summary& summary, const store::Holdings& holdings) {
  std::cout << "store    " << printable(path) << " (format " << summary.format << ")\nstate    "
            << summary.state << (summary.holds_job ? ", with a job to resume\n" : "\n");
  if (summary.replica != "none") std::cout << "replica  " << summary.replica << '\n';
  if (summary.status && !summary.holds_job) print_status(*summary.status, summary.lock_place);
  std::cout << "log      " << human_size(summary.log_bytes) << "\nimage    "
            << human_size(summary.image_bytes) << "\ndisk     " << human_size(summary.free_bytes)
            << " free\nblocks   " << summary.blocks << ", taking " << human_size(summary.block_bytes)
            << "\nobjects  " << summary.objects.size() << " named\n";
  for (const auto& section : summary.sections) section->print_lines();
  print_holdings(holdings);
  if (summary.objects.empty()) return;
  std::cout << '\n';
  print_objects(summary.objects, kMostListed);
}

}  // namespace

int inspect(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(
          arguments,
          with_features_flags("inspect", {{"json", "list", "raw"}, {"dump", "snapshot"}, {"store"}})))
    return *status;
  Extension::Dump request;
  if (flags.has("dump")) {
    request.object = flags.value("dump");
    request.missing = "object called " + cli::quoted(*request.object);
  }
  for (Extension* extension : extensions()) {
    if (const char* wrong = extension->amend_dump(flags, request)) return complain_of_usage(wrong);
  }
  if (flags.has("raw") && (!request.object || flags.has("json")))
    return complain_of_usage("--raw goes with a dump, and not with --json");
  if (flags.has("list") && request.object) return complain_of_usage("--list and --dump exclude each other");
  if (request.object) return dump(flags, request);
  Summary summary;
  store::Error error;
  store::Holdings holdings;
  const auto read = [&](const store::Snapshot& state) { return summarise(state, summary, error); };
  if (!read_chosen_state(flags, flags.operand(0), error, read) ||
      (!flags.has("snapshot") && !store::list_holdings(flags.operand(0).c_str(), holdings, error)))
    return complain(error);
  if (flags.has("snapshot")) {
    summary.state = "snapshot";
    summary.status.reset();
  }
  std::cout << std::fixed << std::setprecision(3);
  if (flags.has("json")) {
    print_json(summary, holdings);
  } else {
    flags.has("list") ? print_objects(summary.objects, SIZE_MAX)
                      : print_for_people(flags.operand(0), summary, holdings);
    for (const auto& section : summary.sections)
      section->print_paragraphs(flags.has("list") ? SIZE_MAX : kMostListed);
  }
  return summary.status && summary.status->error != 0 ? kFailed : kFine;
}

}  // namespace nv::cli

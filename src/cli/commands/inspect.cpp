// nvthreads inspect: a store's state, and its objects, spaces and pools.
#include <iomanip>
#include <numeric>

#include "cli/commands/dump.h"
#include "cli/report.h"
#include "features/files/stored/record.h"
#include "features/resume/status_record.h"

namespace nv::cli {
namespace {

constexpr size_t kMostListed = 1000;

struct Summary {
  std::string_view state;
  bool holds_job = false;
  std::optional<resume::StatusRecord> job;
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
  std::vector<Segment> spaces;       // Their objects are by name too.
  std::vector<Segment> pools;
  std::vector<files::Record> files;  // Those that the store has yet to write back.
};

files::Record read_file_record(Reader& reader, const Census& census, const NamedObject& object) {
  if (object.version == files::kCopyInHeap) return reader.read<files::Record>(object.address);
  const auto copy = census.files.find(reader.read<files::Listing>(object.address).segment);
  return copy != census.files.end() ? copy->second.read<files::Record>(reader, 0) : files::Record{};
}

bool summarise(const store::Snapshot& snapshot, Summary& summary, store::Error& error) {
  Census census;
  if (!take_sound_census(snapshot, census, error)) return false;
  summary = {};
  summary.state = snapshot.in_use() ? "in use" : snapshot.crashed() ? "crashed" : "clean";
  summary.holds_job = snapshot.directory().superblock().holds_job != 0;
  if (summary.holds_job) summary.job = resume::StatusRecord::of_store(snapshot.directory().path().view());
  constexpr std::string_view kStandings[] = {"none", "in step", "out of date"};
  summary.replica = kStandings[static_cast<size_t>(snapshot.directory().superblock().lineage.standing)];
  summary.format = snapshot.directory().superblock().version;
  summary.log_bytes = snapshot.log_size();
  summary.image_bytes = std::reduce(snapshot.area_sizes().begin(), snapshot.area_sizes().end());
  summary.free_bytes = snapshot.directory().free_space();
  for (const Block& block : census.blocks) {
    if (block.state != heap::BlockState::kNameText) ++summary.blocks, summary.block_bytes += block.size;
  }
  summary.status = snapshot.status();
  if (summary.status) summary.lock_place = census.describe(summary.status->region_lock);
  Reader reader(snapshot);
  for (const NamedObject& object : census.objects) {
    if (!files::is_file_object(object.name, object.version)) continue;
    if (const files::Record file = read_file_record(reader, census, object); file.has_claim())
      summary.files.push_back(file);
  }
  summary.objects = std::move(census.objects);
  std::ranges::sort(summary.objects, {}, &NamedObject::name);
  for (auto& [id, segment] : census.segments) {
    std::ranges::sort(segment.objects, {}, &NamedObject::name);
    (segment.is_pool() ? summary.pools : summary.spaces).push_back(std::move(segment));
  }
  return reader.is_sound(error);
}

double seconds_since(uint64_t time) {
  const Duration age = time == 0 ? 0ns : std::max(0ns, os::read_clock(CLOCK_REALTIME) - Duration(time));
  return std::chrono::duration<double>(age).count();
}

uint64_t stored_bytes(const Segment& segment) { return segment.memory.extents.size() * store::kExtentSize; }

uint64_t block_bytes(const Segment& segment) {
  return std::transform_reduce(segment.blocks.begin(), segment.blocks.end(), uint64_t{0}, std::plus(),
                               std::mem_fn(&Block::size));
}

void print_json_object(const NamedObject& object) {
  std::cout << '{', print_json_fields(object), std::cout << '}';
}

void print_json_space(const Segment& space) {
  std::cout << "{\"id\": " << spaces::space_of_segment(space.memory.segment)
            << ", \"creator\": " << json_string(space.name) << ", \"grants\": ";
  print_json_strings(space.grants);
  std::cout << ", \"stored_bytes\": " << stored_bytes(space) << ", \"blocks\": " << space.blocks.size()
            << ", \"block_bytes\": " << block_bytes(space) << ", \"domains\": " << space.domains.size()
            << ", \"objects\": ";
  print_json_array(space.objects, print_json_object);
  std::cout << '}';
}

void print_json_pool(const Segment& pool) {
  std::cout << "{\"name\": " << json_string(pool.name) << ", \"number\": " << pool.memory.segment
            << ", \"size\": " << pool.size << ", \"stored_bytes\": " << stored_bytes(pool)
            << ", \"objects\": " << pool.blocks.size() << ", \"block_bytes\": " << block_bytes(pool)
            << ", \"root\": ";
  pool.objects.empty() ? void(std::cout << "null") : print_json_object(pool.objects[0]);
  std::cout << '}';
}

void print_json_job(const resume::StatusRecord& job) {
  std::cout << ", \"command\": " << json_string(job.command.data())
            << ", \"obstacle\": " << json_string(job.obstacle.data()) << ", \"failure\": " << job.failure;
  if (job.committed_at != 0) std::cout << ", \"commit_age\": " << seconds_since(job.committed_at);
}

void print_json(const Summary& summary) {
  std::cout << "{\"state\": " << json_string(summary.state) << ", \"format\": " << summary.format
            << (summary.holds_job ? ", \"job\": true" : "")
            << ", \"replica\": " << json_string(summary.replica) << ", \"log_bytes\": " << summary.log_bytes
            << ", \"image_bytes\": " << summary.image_bytes << ", \"free_bytes\": " << summary.free_bytes
            << ", \"blocks\": " << summary.blocks << ", \"block_bytes\": " << summary.block_bytes;
  if (summary.job) print_json_job(*summary.job);
  if (const auto& status = summary.status) {
    std::cout << ", \"lag\": " << seconds_since(status->behind_since)
              << ", \"region_age\": " << seconds_since(status->region_since)
              << ", \"region_thread\": " << status->region_thread
              << ", \"region_lock\": " << json_string(hexadecimal(status->region_lock))
              << ", \"error\": " << json_string(status->error == 0 ? "" : std::strerror(status->error));
  }
  std::cout << ", \"objects\": ";
  print_json_array(summary.objects, print_json_object);
  std::cout << ", \"spaces\": ";
  print_json_array(summary.spaces, print_json_space);
  std::cout << ", \"pools\": ";
  print_json_array(summary.pools, print_json_pool);
  std::cout << ", \"files\": ";
  print_json_array(summary.files, [](const files::Record& file) {
    std::cout << "{\"path\": " << json_string(file.path.view()) << ", \"size\": " << file.size << '}';
  });
  std::cout << "}\n";
}

void print_objects(const std::vector<NamedObject>& objects, size_t most) {
  std::cout << "  address                 bytes  version  name\n";
  print_some(objects, most, [](const NamedObject& object) {
    std::cout << hexadecimal(object.address) << std::setw(15) << object.size << std::setw(9) << object.version
              << "  " << printable(object.name);
  });
}

void print_segments(const Summary& summary, size_t most) {
  for (const Segment& space : summary.spaces) {
    std::cout << '\n'
              << space.title << ": " << human_size(stored_bytes(space)) << " stored, "
              << counted(space.blocks.size(), "block") << " taking " << human_size(block_bytes(space))
              << (space.domains.empty() ? "" : ", " + counted(space.domains.size(), "domain"))
              << "\n  created by " << printable(space.name) << '\n';
    for (const std::string& path : space.grants) std::cout << "  granted to " << printable(path) << '\n';
    if (!space.objects.empty()) print_objects(space.objects, most);
  }
  for (const Segment& pool : summary.pools) {
    std::cout << '\n'
              << pool.title << ": number " << pool.memory.segment << ", of " << human_size(pool.size) << ", "
              << human_size(stored_bytes(pool)) << " stored, " << counted(pool.blocks.size(), "object")
              << " taking " << human_size(block_bytes(pool)) << '\n';
    for (const NamedObject& root : pool.objects)
      std::cout << "  a root of " << counted(root.size, "byte") << " at offset " << hexadecimal(root.address)
                << '\n';
  }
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

void print_job(const resume::StatusRecord& job) {
  std::cout << "command  " << printable(job.command.data()) << "\ncommit   ";
  if (job.committed_at == 0) std::cout << "none yet\n";
  if (job.committed_at != 0) std::cout << seconds_since(job.committed_at) << " s ago\n";
  if (job.obstacle[0] != '\0') std::cout << "obstacle " << printable(job.obstacle.data()) << '\n';
  if (job.failure != 0) std::cout << "failure  a run has ended with status " << job.failure << '\n';
}

void print_for_people(const std::string& path, const Summary& summary) {
  std::cout << "store    " << printable(path) << " (format " << summary.format << ")\nstate    "
            << summary.state << (summary.holds_job ? ", with a job to resume\n" : "\n");
  if (summary.replica != "none") std::cout << "replica  " << summary.replica << '\n';
  if (summary.job) print_job(*summary.job);
  if (summary.status && !summary.holds_job) print_status(*summary.status, summary.lock_place);
  std::cout << "log      " << human_size(summary.log_bytes) << "\nimage    "
            << human_size(summary.image_bytes) << "\ndisk     " << human_size(summary.free_bytes)
            << " free\nblocks   " << summary.blocks << ", taking " << human_size(summary.block_bytes)
            << "\nobjects  " << summary.objects.size() << " named\n";
  if (!summary.spaces.empty()) std::cout << "spaces   " << summary.spaces.size() << '\n';
  if (!summary.pools.empty()) std::cout << "pools    " << summary.pools.size() << '\n';
  for (const files::Record& file : summary.files)
    std::cout << "file     " << printable(file.path.view()) << ", " << human_size(file.size) << '\n';
  if (!summary.objects.empty()) std::cout << '\n', print_objects(summary.objects, kMostListed);
}

}  // namespace

int inspect(Arguments arguments) {
  Flags flags;
  if (const auto status =
          flags.parse(arguments, {{"json", "list", "raw"}, {"dump", "space", "root"}, {"store"}}))
    return *status;
  const bool dumps = flags.has("dump") || flags.has("root");
  if (flags.has("raw") && (!dumps || flags.has("json")))
    return complain_of_usage("--raw goes with --dump or --root, and not with --json");
  if (flags.has("space") && !flags.has("dump")) return complain_of_usage("--space goes with --dump");
  if (flags.has("list") + flags.has("dump") + flags.has("root") > 1)
    return complain_of_usage("--list, --dump and --root exclude each other");
  if (dumps) return dump(flags);
  Summary summary;
  store::Error error;
  if (!read_consistently(flags.operand(0), error,
                         [&](const auto& snapshot) { return summarise(snapshot, summary, error); }))
    return complain(error);
  std::cout << std::fixed << std::setprecision(3);
  if (flags.has("json")) {
    print_json(summary);
  } else {
    flags.has("list") ? print_objects(summary.objects, SIZE_MAX)
                      : print_for_people(flags.operand(0), summary);
    print_segments(summary, flags.has("list") ? SIZE_MAX : kMostListed);
  }
  return summary.status && summary.status->error != 0 ? kFailed : kFine;
}

}  // namespace nv::cli

// nvthreads inspect: a store's state, its objects, and the bytes of one.
#include <iomanip>
#include <numeric>

#include "tool/census.h"
#include "tool/flags.h"
#include "tool/report.h"

namespace nv::tool {
namespace {

constexpr size_t kMostListed = 1000;

struct Summary {
  std::string_view state;
  uint32_t format = 0;
  uint64_t log_bytes = 0;
  uint64_t image_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t blocks = 0;
  uint64_t block_bytes = 0;
  std::optional<store::Status> status;
  std::string lock_place;
  std::vector<NamedObject> objects;  // By name.
};

bool summarise(const store::Snapshot& snapshot, Summary& summary, store::Error& error) {
  Census census;
  if (!take_census(snapshot, census, error)) return false;
  if (!census.findings.empty()) {
    return error.set(EIO, "the store ", snapshot.directory().path(),
                     " is damaged: ", census.findings[0].damage, ". See nvthreads check");
  }
  summary = {};
  summary.state = snapshot.in_use() ? "in use" : snapshot.crashed() ? "crashed" : "clean";
  summary.format = snapshot.directory().superblock().version;
  summary.log_bytes = snapshot.log_size();
  summary.image_bytes = std::reduce(snapshot.area_sizes().begin(), snapshot.area_sizes().end());
  summary.free_bytes = snapshot.directory().free_space();
  for (const Block& block : census.blocks) {
    if (block.state != heap::BlockState::kNameText) ++summary.blocks, summary.block_bytes += block.size;
  }
  summary.status = snapshot.status();
  if (summary.status) summary.lock_place = census.describe(summary.status->region_lock);
  summary.objects = std::move(census.objects);
  std::ranges::sort(summary.objects, {}, &NamedObject::name);
  return true;
}

double seconds_since(uint64_t time) {
  const Duration age = time == 0 ? 0ns : std::max(0ns, os::read_clock(CLOCK_REALTIME) - Duration(time));
  return std::chrono::duration<double>(age).count();
}

void print_json_fields(const NamedObject& object) {
  std::cout << "\"name\": " << json_string(object.name) << ", \"size\": " << object.size
            << ", \"version\": " << object.version
            << ", \"address\": " << json_string(hexadecimal(object.address));
}

void print_json(const Summary& summary) {
  std::cout << "{\"state\": " << json_string(summary.state) << ", \"format\": " << summary.format
            << ", \"log_bytes\": " << summary.log_bytes << ", \"image_bytes\": " << summary.image_bytes
            << ", \"free_bytes\": " << summary.free_bytes << ", \"blocks\": " << summary.blocks
            << ", \"block_bytes\": " << summary.block_bytes;
  if (const auto& status = summary.status) {
    std::cout << ", \"lag\": " << seconds_since(status->behind_since)
              << ", \"region_age\": " << seconds_since(status->region_since)
              << ", \"region_thread\": " << status->region_thread
              << ", \"region_lock\": " << json_string(hexadecimal(status->region_lock))
              << ", \"error\": " << json_string(status->error == 0 ? "" : std::strerror(status->error));
  }
  std::cout << ", \"objects\": ";
  print_json_array(summary.objects, [](const NamedObject& object) {
    std::cout << '{', print_json_fields(object), std::cout << '}';
  });
  std::cout << "}\n";
}

void print_objects(const Summary& summary, size_t most) {
  std::cout << "  address                 bytes  version  name\n";
  print_some(summary.objects, most, [](const NamedObject& object) {
    std::cout << hexadecimal(object.address) << std::setw(15) << object.size << std::setw(9) << object.version
              << "  " << printable(object.name);
  });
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

void print_for_people(const std::string& path, const Summary& summary) {
  std::cout << "store    " << printable(path) << " (format " << summary.format << ")\nstate    "
            << summary.state << '\n';
  if (summary.status) print_status(*summary.status, summary.lock_place);
  std::cout << "log      " << human_size(summary.log_bytes) << "\nimage    "
            << human_size(summary.image_bytes) << "\ndisk     " << human_size(summary.free_bytes)
            << " free\nblocks   " << summary.blocks << ", taking " << human_size(summary.block_bytes)
            << "\nobjects  " << summary.objects.size() << " named\n";
  if (!summary.objects.empty()) std::cout << '\n', print_objects(summary, kMostListed);
}

void append_hex(std::string& text, uint64_t number, int digits) {
  while (digits-- > 0) text += "0123456789abcdef"[number >> 4 * digits & 15];
}

// As hexdump -C has it, with a star for lines that repeat.
void print_hex_lines(std::string_view bytes) {
  constexpr size_t kWidth = 16;
  for (size_t offset = 0, repeats = 0; offset < bytes.size(); offset += kWidth) {
    const std::string_view part = bytes.substr(offset, kWidth);
    repeats = offset != 0 && offset + kWidth < bytes.size() && part == bytes.substr(offset - kWidth, kWidth)
                  ? repeats + 1
                  : 0;
    if (repeats == 1) std::cout << "*\n";
    if (repeats != 0) continue;
    std::string line;
    append_hex(line, offset, 10);
    for (size_t i = 0; i < part.size(); ++i)
      append_hex(line += i % 8 == 0 ? "  " : " ", static_cast<uint8_t>(part[i]), 2);
    line.resize(62, ' ');
    line += '|';
    for (const char byte : part) line += byte >= ' ' && byte <= '~' ? byte : '.';
    std::cout << line << "|\n";
  }
}

// The bytes are read whole before any is printed, so that a slow reader does not hold up the store's writer.
int dump(const Flags& flags) {
  const std::string& name = flags.value("dump");
  NamedObject object;
  std::string bytes;
  store::Error error;
  const auto read_object = [&](const store::Snapshot& snapshot) {
    Census census;
    take_census(snapshot, census, error);
    const auto found = std::ranges::find(census.objects, name, &NamedObject::name);
    if (found == census.objects.end())
      return error.set(ENOENT, "the store ", flags.operand(0), " has no object called ", json_string(name));
    object = *found;
    bytes.resize(object.size);
    Reader reader(snapshot);
    reader.read(object.address, bytes.data(), bytes.size());
    return reader.is_sound(error);
  };
  if (!read_consistently(flags.operand(0), error, read_object)) return complain(error);
  if (flags.has("json")) {
    std::string digits;
    for (const char byte : bytes) append_hex(digits, static_cast<uint8_t>(byte), 2);
    std::cout << '{', print_json_fields(object), std::cout << ", \"bytes\": \"" << digits << "\"}\n";
  } else {
    flags.has("raw") ? void(std::cout << bytes) : print_hex_lines(bytes);
  }
  return kFine;
}

}  // namespace

int inspect(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "list", "raw"}, {"dump"}, {"store"}}))
    return *status;
  if (flags.has("raw") && (!flags.has("dump") || flags.has("json")))
    return complain_of_usage("--raw goes with --dump, and not with --json");
  if (flags.has("dump"))
    return flags.has("list") ? complain_of_usage("--list and --dump exclude each other") : dump(flags);
  Summary summary;
  store::Error error;
  if (!read_consistently(flags.operand(0), error,
                         [&](const auto& snapshot) { return summarise(snapshot, summary, error); }))
    return complain(error);
  std::cout << std::fixed << std::setprecision(3);
  if (flags.has("json")) {
    print_json(summary);
  } else {
    flags.has("list") ? print_objects(summary, SIZE_MAX) : print_for_people(flags.operand(0), summary);
  }
  return summary.status && summary.status->error != 0 ? kFailed : kFine;
}

}  // namespace nv::tool

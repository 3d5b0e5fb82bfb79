#include "cli/report.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <bit>
#include <iomanip>
#include <sstream>

#include "cli/audit/census.h"
#include "os/clock.h"

namespace nv::cli {
namespace {

// The length of the valid UTF-8 sequence at the front, or 0.
size_t sequence_length(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  return rapidjson::UTF8<>::Decode(stream, &code) ? stream.Tell() : 0;
}

std::string escaped(std::string_view text, std::string_view special) {
  std::ostringstream out;
  while (!text.empty()) {
    const auto first = static_cast<uint8_t>(text[0]);
    const size_t length = sequence_length(text);
    if (length == 0 || first < ' ' || first == 0x7f) {
      out << "\\u" << std::hex << std::setw(4) << std::setfill('0') << unsigned{first};
    } else {
      out << (special.find(text[0]) != std::string_view::npos ? "\\" : "") << text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out.str();
}

}  // namespace

std::string quoted(std::string_view text) { return '"' + escaped(text, "\"\\") + '"'; }

std::string printable(std::string_view text) { return escaped(text, ""); }

double seconds_since(uint64_t time) {
  const Duration age = time == 0 ? 0ns : std::max(0ns, os::read_clock(CLOCK_REALTIME) - Duration(time));
  return std::chrono::duration<double>(age).count();
}

std::string human_size(uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + (bytes == 1 ? " byte" : " bytes");
  const int power = (static_cast<int>(std::bit_width(bytes)) - 1) / 10;
  std::ostringstream out;
  out << std::fixed << std::setprecision(1)
      << static_cast<double>(bytes) / static_cast<double>(uint64_t{1} << 10 * power) << ' '
      << " KMGTPE"[power] << "iB";
  return out.str();
}

std::string counted(uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string hexadecimal(uint64_t number) {
  std::ostringstream out;
  out << "0x" << std::hex << number;
  return out.str();
}

void describe(const NamedObject& object, os::Json& json) {
  json.add("name", object.name, "size", object.size, "version", object.version, "address",
           hexadecimal(object.address));
}

void print_objects(const std::vector<NamedObject>& objects, size_t most) {
  std::cout << "  address                 bytes  version  name\n";
  print_some(objects, most, [](const NamedObject& object) {
    std::cout << hexadecimal(object.address) << std::setw(15) << object.size << std::setw(9) << object.version
              << "  " << printable(object.name);
  });
}

}  // namespace nv::cli

#include "cli/report.h"

#include <bit>
#include <iomanip>
#include <sstream>

namespace nv::cli {
namespace {

// The length of the valid UTF-8 sequence at the front, or 0.
size_t sequence_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kSmallest[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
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

std::string json_string(std::string_view text) { return '"' + escaped(text, "\"\\") + '"'; }

std::string printable(std::string_view text) { return escaped(text, ""); }

void print_json_strings(std::span<const std::string> items) {
  print_json_array(items, [](const std::string& item) { std::cout << json_string(item); });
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

}  // namespace nv::cli

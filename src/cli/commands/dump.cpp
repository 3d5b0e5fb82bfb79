#include "cli/commands/dump.h"

#include "cli/holdings.h"
#include "cli/report.h"

namespace nv::cli {
namespace {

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

}  // namespace

// The bytes are read whole before any is printed, so that a slow reader does not hold up the store's writer.
int dump(const Flags& flags, const Extension::Dump& request) {
  const std::string& path = flags.operand(0);
  NamedObject object;
  std::string bytes;
  store::Error error;
  const auto read_object = [&](const store::Snapshot& snapshot) {
    Census census;
    take_census(snapshot, census, error);
    const Holdings* holder = request.find_holder(census);
    if (holder == nullptr) return error.set(ENOENT, "the store ", path, " has no ", request.missing_holder);
    const auto found = std::ranges::find(holder->objects, *request.object, &NamedObject::name);
    if (found == holder->objects.end())
      return error.set(ENOENT, "the store ", path, " has no ", request.missing, holder->where());
    object = *found;
    bytes.resize(object.size);
    Reader reader(snapshot);
    holder->memory.read(reader, object.address, bytes.data(), bytes.size());
    return reader.is_sound(error);
  };
  if (!read_chosen_state(flags, path, error, read_object)) return complain(error);
  if (flags.has("json")) {
    std::string digits;
    for (const char byte : bytes) append_hex(digits, static_cast<uint8_t>(byte), 2);
    os::Json json;
    describe(object, json);
    json.add("bytes", digits);
    std::cout << json.finish();
  } else {
    flags.has("raw") ? void(std::cout << bytes) : print_hex_lines(bytes);
  }
  return kFine;
}

}  // namespace nv::cli

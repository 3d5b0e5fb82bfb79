#include "config/values.h"

#include <climits>

namespace nv::config {
namespace {

constexpr char fold(char letter) {
  if (letter == '_') return '-';
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// Takes a decimal number from the front, as a multiple of `unit`.
std::optional<uint64_t> take_decimal(std::string_view& text, uint64_t unit) {
  unsigned __int128 digits = 0;
  uint64_t divisor = 1;
  int count = 0;
  for (bool fraction = false; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '.' && !fraction) {
      fraction = true;
      continue;
    }
    if (text[0] < '0' || text[0] > '9') break;
    if (++count > 18) return std::nullopt;
    digits = digits * 10 + (text[0] - '0');
    if (fraction) divisor *= 10;
  }
  const unsigned __int128 value = digits * unit / divisor;
  if (count == 0 || value > kUnlimited) return std::nullopt;
  return static_cast<uint64_t>(value);
}

}  // namespace

bool same(std::string_view a, std::string_view b) { return std::ranges::equal(a, b, {}, fold, fold); }

bool parse_switch(std::string_view value, bool& result) { return parse_choice(value, {"0", "1"}, result); }

bool parse_seconds(std::string_view value, Duration& result) {
  value = trimmed(value);
  const auto nanoseconds = take_decimal(value, std::nano::den);
  result = Duration(nanoseconds.value_or(0));
  return nanoseconds.has_value() && (value.empty() || same(value, "s"));
}

bool parse_count(std::string_view value, uint64_t most, uint64_t& result) {
  value = trimmed(value);
  if (value.find('.') != std::string_view::npos) return false;
  result = take_decimal(value, 1).value_or(UINT64_MAX);
  return result <= most && value.empty();
}

bool parse_size(std::string_view value, size_t& result) {
  value = trimmed(value);
  if (same(value, "unlimited")) return result = kUnlimited, true;
  std::string_view suffix = os::from(value, value.find_first_not_of("0123456789. "));
  size_t unit = 1;
  if (const size_t power = suffix.empty() ? 4 : std::string_view("kmgt").find(fold(suffix[0])); power < 4) {
    unit <<= 10 * (power + 1);
    suffix.remove_prefix(1);
  }
  if (!suffix.empty() && !same(suffix, "b") && !(unit > 1 && same(suffix, "ib"))) return false;
  result = take_decimal(value, unit).value_or(0);
  value = trimmed(value);
  return result >= 64 * kKiB && value.find_first_of("0123456789.") == std::string_view::npos;
}

bool parse_path(std::string_view value, os::Text& result) {
  result.clear();
  result.add(value);
  return !value.empty() && value.size() < PATH_MAX;
}

}  // namespace nv::config

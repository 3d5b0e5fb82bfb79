#include "features/resume/undo/sample.h"

#include <string_view>

#include "os/memory.h"
#include "os/syscall.h"

namespace nv::resume {
namespace {

constexpr size_t kSearchStep = kMiB;
constexpr size_t kMostSummed = 64 * kKiB;
// The sum is a polynomial in this, so that those of two pieces give that of the whole.
constexpr uint64_t kFactor = 0x9e3779b97f4a7c15;

uint64_t power_of_factor(size_t exponent) {
  uint64_t power = 1;
  for (uint64_t square = kFactor; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) power *= square;
    square *= square;
  }
  return power;
}

std::string_view read_into(char* buffer, int file, ByteRange range) {
  const long count = os::sys_retrying(SYS_pread64, file, buffer, range.size(), range.begin);
  return {buffer, static_cast<size_t>(std::max(count, 0L))};
}

bool has_end_at(int file, const Sample::End& end, ByteRange range) {
  Sample::End found{};
  return read_into(found.data(), file, range) == std::string_view(end.data(), range.size());
}

bool has_rest_for(const Sample& sample, int file, size_t begin) {
  const size_t end = begin + sample.range.size();
  if (!has_end_at(file, sample.tail, {end - sample.end_size(), end})) return false;
  Sample found{};
  for (char buffer[kPageSize]; found.summed < sample.summed;) {
    const size_t size = std::min(sizeof buffer, sample.summed - found.summed);
    const std::string_view bytes = read_into(&buffer[0], file, ByteRange::sized(begin + found.summed, size));
    if (bytes.empty()) return false;
    found.add_to_sum(bytes);
  }
  return found.sum == sample.sum;
}

}  // namespace

void Sample::add_to_sum(std::string_view bytes) {
  for (const char byte : bytes) sum = sum * kFactor + static_cast<unsigned char>(byte);
  summed += bytes.size();
}

void Sample::extend(const Sample& next) {
  if (range.empty()) {
    *this = next;
    return;
  }
  if (summed == range.size() && summed < kMostSummed) {
    sum = sum * power_of_factor(next.summed) + next.sum;
    summed += next.summed;
  }
  const size_t own = end_size();
  std::copy_n(next.head.begin(), std::min(next.end_size(), kEndSize - own), head.begin() + own);
  std::array<char, 2 * kEndSize> tails{};
  char* const end =
      std::copy_n(next.tail.begin(), next.end_size(), std::copy_n(tail.begin(), own, tails.begin()));
  range.end = next.range.end;
  std::copy(end - end_size(), end, tail.begin());
}

bool Sample::is_in_place(int file) const {
  return has_end_at(file, head, ByteRange::sized(range.begin, end_size())) &&
         has_rest_for(*this, file, range.begin);
}

bool Sample::begins_in_place(int file) const {
  End buffer{};
  const std::string_view found = read_into(buffer.data(), file, ByteRange::sized(range.begin, end_size()));
  return !found.empty() && std::string_view(head.data(), end_size()).starts_with(found);
}

std::optional<size_t> Sample::find_below(int file, size_t lowest) const {
  const os::ScopedArray<char> buffer(kSearchStep + kEndSize);
  const std::string_view wanted(head.data(), end_size());
  for (size_t end = range.begin; end > lowest;) {
    const size_t begin = end - std::min(end - lowest, kSearchStep);
    std::string_view text = read_into(buffer.begin(), file, {begin, end + wanted.size() - 1});
    for (size_t found = 0; (found = text.rfind(wanted)) != std::string_view::npos;) {
      if (has_rest_for(*this, file, begin + found)) return begin + found;
      text = {text.data(), found + wanted.size() - 1};
    }
    end = begin;
  }
  return std::nullopt;
}

std::optional<size_t> Sample::find_above(int file) const {
  const os::ScopedArray<char> buffer(kSearchStep + kEndSize);
  const std::string_view wanted(head.data(), end_size());
  for (size_t begin = range.begin;; begin += kSearchStep) {
    const std::string_view text = read_into(buffer.begin(), file, ByteRange::sized(begin, buffer.size()));
    if (text.empty()) return std::nullopt;
    for (size_t found = 0; (found = text.find(wanted, found)) != std::string_view::npos; ++found) {
      if (has_rest_for(*this, file, begin + found)) return begin + found;
    }
  }
}

}  // namespace nv::resume

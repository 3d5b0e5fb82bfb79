// Looking at ranges of a file that is being rolled back.
#pragma once

#include <span>
#include <string_view>

#include "features/resume/undo/aside.h"
#include "os/memory.h"

namespace nv::resume {

// As much as is read at once.
constexpr size_t kChunkSize = 256 * kKiB;

// Visits the parts of the range that none of the others cover. Those are in order and apart.
template <class Visit>
void for_each_gap(ByteRange range, std::span<const ByteRange> covered, Visit visit) {
  auto each = std::ranges::partition_point(covered, [&](ByteRange one) { return one.end <= range.begin; });
  for (; each != covered.end() && each->begin < range.end; ++each) {
    if (range.begin < each->begin) visit(ByteRange{range.begin, each->begin});
    range.begin = each->end;
  }
  if (!range.empty()) visit(range);
}

// `bytes` are empty for zeros.
bool holds(int file, ByteRange range, std::string_view bytes);
// Appends the range's bytes. Returns 0 or an error.
long add_bytes(int file, ByteRange range, os::Array<char>& bytes);
size_t size_of(const Opened& file);

// How many bytes at the start of `found` may be what a power failure has left of `written`. It may leave a
// zero in the place of any.
size_t torn_prefix(std::string_view found, std::string_view written);

}  // namespace nv::resume

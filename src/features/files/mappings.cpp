#include "features/files/mappings.h"

#include <array>
#include <span>

namespace nv::files {
namespace {

// As many as the kernel allows by default.
constinit std::array<ByteRange, 1 << 16> mapped{};
constinit size_t mapped_count = 0;

std::span<ByteRange> all_mapped() { return std::span(mapped).first(mapped_count); }

}  // namespace

bool note_mapping(ByteRange range) {
  if (mapped_count == mapped.size()) return false;
  if (!range.empty()) mapped[mapped_count++] = range;
  return true;
}

// Each address loses one of the mappings that cover it. Which one makes no difference to is_mapped().
bool note_unmapping(ByteRange range) {
  while (!range.empty()) {
    ByteRange* first = nullptr;
    for (ByteRange& each : all_mapped()) {
      if (each.overlaps(range) && (first == nullptr || each.begin < first->begin)) first = &each;
    }
    if (first == nullptr) break;
    const ByteRange old = *first;
    if (old.begin < range.begin && old.end > range.end && mapped_count == mapped.size()) return false;
    *first = mapped[--mapped_count];
    note_mapping({old.begin, range.begin});
    note_mapping({range.end, old.end});
    range.begin = old.end;
  }
  return true;
}

bool is_mapped(ByteRange range) {
  return std::ranges::any_of(all_mapped(), [&](ByteRange each) { return each.overlaps(range); });
}

}  // namespace nv::files

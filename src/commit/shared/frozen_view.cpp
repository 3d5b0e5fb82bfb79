#include "commit/shared/frozen_view.h"

#include "commit/segments/extents.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constinit uint64_t destroyed_at_snapshot = 0;

// Once a segment has gone, an extent may have changed hands since the snapshot.
bool is_current() { return extent_tables.destructions == destroyed_at_snapshot; }

}  // namespace

void FrozenChunk::note_snapshot() { destroyed_at_snapshot = extent_tables.destructions; }

FrozenChunk::FrozenChunk(Address chunk, std::span<const Page, kChunkPages> pages)  // NOLINT(*-member-init)
    : address_(chunk), pages_(pages) {
  if (!store::is_in_extent(store::page_of(chunk))) return;
  const Extent& extent = extent_holding(store::page_of(chunk));
  const Segment& segment = segment_entry(extent.segment);
  territory_ = {extent.segment, ByteRange::sized(kSegmentBase, segment.size), segment.metadata_size};
  address_ = segment.size != 0 && is_current() ? kSegmentBase + extent.offset() : 0;
}

void FrozenChunk::inspect(size_t page) {
  if (validator != nullptr && address_ != 0)
    validator->inspect_frozen(territory_, address_ + page * kPageSize, pages_[page], *this);
}

bool FrozenChunk::read(Address address, void* to, size_t size) {
  if (address - address_ < kChunkSize)
    return std::memcpy(to, at(address_of(pages_.data()) + address - address_), size), true;
  if (const Address page = align_down(address, kPageSize); std::exchange(cached_at_, page) != page) {
    const ByteRange offsets = ByteRange::sized(page - territory_.range.begin, kPageSize);
    const ExtentIndex extent = territory_.segment != 0 ? find_extent(territory_.segment, offsets.begin) : 0;
    is_cached_ = territory_.segment == 0
                     ? peek_frozen(offsets, &cache_)
                     : extent != 0 && peek_frozen(in_area(extent, offsets), &cache_) && is_current();
  }
  if (is_cached_) std::memcpy(to, at(address_of(&cache_) + address % kPageSize), size);
  return is_cached_;
}

}  // namespace nv::commit

#include "features/files/stored/stored_copy.h"

namespace nv::files {

using store::kExtentSize;

bool read_image(const store::Store& store, ByteRange range, void* copy, store::Error& error) {
  return store.image().read_verified(store::page_of(range.begin),
                                     {static_cast<store::Page*>(copy), range.size() / kPageSize}, error);
}

bool StoredCopy::find(const heap::NameRecord& name, store::Error& error) {
  if (name.version == kCopyInHeap) {
    start_ = name.object;
    return true;
  }
  store::Page page;
  if (!read_image(store_, ByteRange::sized(align_down(name.object, kPageSize), kPageSize), &page, error))
    return false;
  const Listing listing{page[name.object % kPageSize / sizeof(uint64_t)]};
  if (!listing.is_plausible())
    return error.set(EIO, "the store ", store_.directory().path(),
                     " is damaged: the record of a file is invalid");
  return find_parts(listing.segment, error);
}

bool StoredCopy::find_parts(store::SegmentId segment, store::Error& error) {
  const os::ScopedArray<store::ExtentRecord> records(store::kExtentsPerTable);
  const size_t size = store_.directory().superblock().area_sizes[store::kExtentArea];
  for (store::ExtentIndex table = 0; table * kExtentSize < size; table += store::kExtentsPerTable) {
    if (!read_image(store_, store::range_of_extent(table), records.begin(), error)) return false;
    for (store::ExtentIndex each = 1; each < store::kExtentsPerTable; ++each) {
      if (records[each].segment == segment)
        parts_.push_back({records[each].chunk * kExtentSize, table + each});
    }
  }
  std::ranges::sort(parts_, {}, &Part::offset);
  return true;
}

std::span<const StoredCopy::Part> StoredCopy::parts_from(size_t offset) const {
  return {std::ranges::lower_bound(parts_, align_down(offset, kExtentSize), {}, &Part::offset), parts_.end()};
}

Address StoredCopy::place_of_record() const {
  return start_ != 0 ? start_ : store::range_of_extent(parts_[0].extent).begin;
}

bool StoredCopy::read(ByteRange range, void* copy, store::Error& error) const {
  if (start_ != 0) return read_image(store_, range, copy, error);
  std::memset(copy, 0, range.size());
  for (const auto& [offset, extent] : parts_from(range.begin)) {
    const ByteRange common = range & ByteRange::sized(offset, kExtentSize);
    if (common.empty()) break;
    const Address stored = store::range_of_extent(extent).begin + (common.begin - offset);
    if (!read_image(store_, ByteRange::sized(stored, common.size()),
                    at(address_of(copy) + (common.begin - range.begin)), error))
      return false;
  }
  return true;
}

Address StoredCopy::next_data(ByteRange range) const {
  if (start_ != 0) return store_.image().next_data(range);
  const std::span<const Part> parts = parts_from(range.begin);
  return parts.empty() ? range.end : std::clamp(parts[0].offset, range.begin, range.end);
}

}  // namespace nv::files

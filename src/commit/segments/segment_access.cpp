#include "commit/segments/segment_access.h"

#include <sys/mman.h>

#include "commit/files/file_segments.h"
#include "commit/files/loans.h"
#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/segments/restrictions.h"
#include "commit/shared/shared_view.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

NV_PER_THREAD SegmentId last_reached = 0;

bool is_shown_at(const SegmentMapping& mapping, Address address) {
  return mapping.is_shown && address - mapping.view < segment_table[mapping.segment].size;
}

SegmentMapping* mapping_attached_at(Address address) {
  if (SegmentMapping* last = find_mapping(last_reached); last != nullptr && is_shown_at(*last, address))
    return last;
  for (SegmentMapping& mapping : all_mappings()) {
    if (is_shown_at(mapping, address)) return last_reached = mapping.segment, &mapping;
  }
  return nullptr;
}

Reached reach_window(ByteRange range) {
  range = range & ByteRange::sized(kWindowZone.begin, segment_table[window_segment].size);
  if (range.empty() || is_sealed()) return {};
  const size_t needed = range.end - kWindowZone.begin;
  SegmentMapping* mapping = find_mapping(window_segment);
  const bool was_hidden = mapping == nullptr || !mapping->is_shown || mapping->size < needed;
  if (was_hidden) mapping = show_mapping(window_segment, kWindowZone.begin, needed, true);
  if (mapping == nullptr) refuse_segment_mapping(-ENOMEM);
  if (mapping->size < needed) grow_mapping(*mapping, needed);
  return {mapping, range, was_hidden};
}

Reached reach_file(const FileSegment& segment, ByteRange range) {
  SegmentMapping* mapping = find_mapping(segment.id);
  const bool was_hidden = mapping == nullptr;
  if (was_hidden) mapping = show_mapping(segment.id, segment.range.begin, segment.range.size(), true);
  if (mapping == nullptr) refuse_segment_mapping(-ENOMEM);
  return {mapping, range & segment.range, was_hidden};
}

// Loads the range, and makes it readable to this thread. Returns whether any of it was not.
bool make_part_readable(const Reached& reached) {
  SegmentMapping& mapping = *reached.mapping;
  if (mapping.resting != PROT_NONE) return false;
  const size_t unit = kExtentSize << mapping.reach_bits;
  const ByteRange offsets = reached.offsets();
  mapping.readable.resize(std::max(mapping.readable.size(), offsets.end / unit / 64 + 1));
  bool changed = false;
  for (size_t part = offsets.begin / unit; part * unit < offsets.end; ++part) {
    if ((mapping.readable[part / 64] >> part % 64 & 1) != 0) continue;
    const ByteRange opened = ByteRange::sized(part * unit, unit) & ByteRange{0, mapping.size};
    load_extents(mapping.segment, opened);
    protect(ByteRange::sized(mapping.view + opened.begin, opened.size()), PROT_READ);
    mapping.readable[part / 64] |= uint64_t{1} << part % 64;
    note_split(mapping);
    changed = true;
  }
  return changed;
}

// Calls visit(addresses in the area) for the range's part in each extent, which it assigns if need be.
template <class Visit>
void for_each_place(const Reached& reached, Visit visit) {
  reached.mapping->was_written |= page_policy->logs_releases;
  for (ByteRange left = reached.offsets(); !left.empty();) {
    const ByteRange part{left.begin, std::min(left.end, align_up(left.begin + 1, kExtentSize))};
    visit(in_area(take_extent(reached.mapping->segment, part.begin), part));
    left.begin = part.end;
  }
}

void open_shared_part(const Reached& reached) {
  const ByteRange whole{align_down(reached.range.begin, kExtentSize),
                        align_up(reached.range.end, kExtentSize)};
  for_each_place({reached.mapping, whole}, mark_dirty);
  protect(whole, PROT_READ | PROT_WRITE);
  note_split(*reached.mapping);
}

}  // namespace

Reached reach_segment(ByteRange range, Access access) {
  if (is_borrowing) return {};
  if (kWindowZone.contains(range.begin)) return reach_window(range);
  if (const FileSegment* file = file_segment_at(range.begin)) return reach_file(*file, range);
  if (!kAttachZone.contains(range.begin)) return {};
  const auto find = [&] {
    SegmentMapping* mapping = mapping_attached_at(range.begin);
    return mapping != nullptr && (access == Access::kRead || mapping->is_writable) ? mapping : nullptr;
  };
  SegmentMapping* mapping = find();
  const bool was_hidden = mapping == nullptr;
  if (was_hidden && !is_sealed()) segment_client->reveal(range.begin), mapping = find();
  if (mapping == nullptr) return {};
  return {mapping, range & ByteRange::sized(mapping->view, segment_table[mapping->segment].size), was_hidden};
}

Territory territory_of(const SegmentMapping& mapping) {
  const Segment& segment = segment_table[mapping.segment];
  return {mapping.segment, ByteRange::sized(mapping.view, segment.size), segment.metadata_size};
}

Territory territory_at(Address address) {
  const SegmentMapping* mapping =
      is_in_segment_zone(address) ? reach_segment({address, address + 1}, Access::kRead).mapping : nullptr;
  return mapping != nullptr ? territory_of(*mapping) : Territory{};
}

Address place_in_area(Address address) {
  const Reached reached = reach_segment({address, address + 1}, Access::kRead);
  if (reached.mapping == nullptr) return 0;
  return in_area(take_extent(reached.mapping->segment, reached.offsets().begin), reached.offsets()).begin;
}

bool segment_fault(Address address, Access access) {
  if (is_borrowing) return access == Access::kWrite ? open_borrowed(address) : show_borrowed(address);
  // Resting closes pages, and a read may be the validator's, in the middle of comparing them.
  if (!private_view.is_comparing && limit_splits()) return true;
  const Reached reached = reach_segment({address, address + 1}, access);
  if (reached.mapping == nullptr) return false;
  const bool was_hidden = make_part_readable(reached) || reached.was_hidden;
  if (access == Access::kRead || !has_store()) return was_hidden;
  if (!page_policy->logs_releases) {
    open_shared_part(reached);
    populate_if_filling(address);
    return true;
  }
  bool opened = false;
  for_each_place(reached, [&](ByteRange place) { opened = open_for_write(store::page_of(place.begin)); });
  return opened || was_hidden;
}

void open_segment_buffer(ByteRange range, Access access) {
  if (is_borrowing) access == Access::kWrite ? open_borrowed(range.begin) : show_borrowed(range.begin);
  const Reached reached = reach_segment(range.whole_pages(), access);
  if (reached.mapping == nullptr) return;
  process::apply_keys();
  make_part_readable(reached);
  if (access == Access::kRead || !has_store()) return;
  if (!page_policy->logs_releases) {
    open_shared_part(reached);
    return remember_buffer(reached.range);
  }
  for_each_place(reached, [](ByteRange place) {
    open_pages.open(store::page_of(place.begin), store::page_of(place.end));
  });
}

bool write_in_segment(ByteRange range, const std::byte* bytes) {
  const Reached reached = reach_segment(range, Access::kWrite);
  if (reached.mapping == nullptr || reached.range.size() != range.size()) return false;
  // Bytes that reach the working copy ahead of their merge would pass for a child's.
  if (store::is_file_segment(reached.mapping->segment) && loan_count != 0) return false;
  if (validator != nullptr) validator->inspect_write(territory_of(*reached.mapping), range, bytes);
  make_part_readable(reached);
  for_each_place(reached, [&](ByteRange place) {
    page_policy->write(place, std::exchange(bytes, bytes + place.size()));
  });
  // Reading the source may have rested the view.
  reached.mapping->was_written = true;
  return true;
}

void protect_segments_again() {
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.is_split) rest_mapping(mapping);
  }
}

void mark_dirty_in_segments(ByteRange range) {
  for (const SegmentMapping& mapping : all_mappings()) {
    if (!mapping.is_shown || !mapping.range().overlaps(range)) continue;
    for_each_extent(mapping.segment, mapping.offsets_of(mapping.range() & range),
                    [](ExtentIndex extent, ByteRange part) {
                      load_extent(extent);
                      mark_dirty(in_area(extent, part));
                    });
  }
}

void clear_in_segment(ByteRange range) {
  if (!page_policy->logs_releases) return discard_in_segment(range);
  const Reached reached = reach_block(range);
  const size_t start = file_offset_of_segment(reached.mapping->segment);
  load_extents(reached.mapping->segment, reached.offsets());
  for_each_working_data(ByteRange::sized(start + reached.offsets().begin, range.size()), [&](ByteRange data) {
    os::clear_pages(ByteRange::sized(reached.mapping->view + (data.begin - start), data.size()));
  });
}

void discard_in_segment(ByteRange range) {
  const Reached reached = reach_block(range);
  const SegmentId segment = reached.mapping->segment;
  for_each_extent(segment, reached.offsets(),
                  [](ExtentIndex extent, ByteRange part) { discard_in_extent(in_area(extent, part)); });
  working_file->zero(
      ByteRange::sized(file_offset_of_segment(segment) + reached.offsets().begin, range.size()));
}

Address view_of_extent_page(PageIndex page) {
  const Extent& extent = extent_holding(page);
  return find_mapping(extent.segment)->view + extent.offset() + page % store::kExtentPages * kPageSize;
}

Address working_copy_of_extent_page(PageIndex page) {
  const Extent& extent = extent_holding(page);
  const size_t offset = extent.offset() + page % store::kExtentPages * kPageSize;
  return mapping_covering(extent.segment, offset + kPageSize).working_copy() + offset;
}

}  // namespace nv::commit

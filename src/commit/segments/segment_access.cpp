#include "commit/segments/segment_access.h"

#include <sys/mman.h>

#include "commit/source.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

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

void note_opening_for(Address address, Access access, bool is_runtimes = self.busy != 0) {
  const SegmentKind* kind = kind_at(address);
  if (kind != nullptr && access == Access::kWrite) kind->opening(address, is_runtimes);
}

struct SegmentServer final : process::AccessServer {
  bool fault(Address address, Access access) override {
    process::count(Counter::kFaults);
    const Timed timed;
    note_opening_for(address, access);
    if (limit_splits()) return true;
    const Reached reached = reach_segment({address, address + 1}, access);
    if (reached.mapping == nullptr) return false;
    const bool was_hidden = make_part_readable(reached) || reached.was_hidden;
    return (access == Access::kWrite && page_policy->open_in_segment(reached)) || was_hidden;
  }

  void explain(Address address, Access access, os::Text& line) override {
    if (only_reads() && access == Access::kWrite)
      return void(explain_read_only(line.add("denied: a write to ", os::Hex{address}, ": ")));
    segment_registry.kinds.notify(&SegmentKind::explain, address, access, line);
  }

  void begin_buffers() override { limit_splits(); }

  void open_buffer(ByteRange range, Access access) override {
    note_opening_for(range.begin, access);
    const Reached reached = reach_segment(range.whole_pages(), access);
    if (reached.mapping == nullptr) return;
    process::apply_keys();
    make_part_readable(reached);
    if (access == Access::kWrite) page_policy->open_buffer_in_segment(reached);
  }
};
NV_SHARED_STATE(SegmentServer, the_segment_server, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void serve_segment_zone() {
  process::segment_server = &the_segment_server;
  process::zone_in_use = true;
}

Reached reach_segment(ByteRange range, Access access) {
  const SegmentKind* kind = has_segments() ? kind_at(range.begin) : nullptr;
  return kind != nullptr ? kind->reach(range, access) : Reached{};
}

Reached reach_for_writing(ByteRange range, bool is_runtimes) {
  note_opening_for(range.begin, Access::kWrite, is_runtimes);
  limit_splits();
  const Reached reached = reach_segment(range, Access::kWrite);
  if (reached.mapping != nullptr) make_part_readable(reached);
  return reached;
}

Placement placement_of(const SegmentMapping& mapping) {
  const Segment& segment = segment_entry(mapping.segment);
  return {mapping.segment, ByteRange::sized(mapping.view, segment.size), segment.metadata_size};
}

Placement placement_of_page(PageIndex page) {
  return store::is_in_extent(page) ? placement_of(*find_mapping(extent_holding(page).segment)) : Placement{};
}

Address place_in_area(Address address) {
  const Reached reached = reach_segment({address, address + 1}, Access::kRead);
  if (reached.mapping == nullptr) return 0;
  return in_area(take_extent(reached.mapping->segment, reached.offsets().begin), reached.offsets()).begin;
}

bool write_in_segment(ByteRange range, const std::byte* bytes) {
  const Reached reached = reach_segment(range, Access::kWrite);
  if (reached.mapping == nullptr || reached.range.size() != range.size()) return false;
  if (!kind_of(reached.mapping->segment).accepts_declared_write()) return false;
  if (validator != nullptr) validator->inspect_write(placement_of(*reached.mapping), range, bytes);
  make_part_readable(reached);
  for_each_place(reached, [&](ByteRange place) {
    page_policy->write(place, std::exchange(bytes, bytes + place.size()));
  });
  // Reading the source may have rested the view.
  reached.mapping->was_written = true;
  return true;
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

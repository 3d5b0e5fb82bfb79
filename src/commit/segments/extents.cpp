#include "commit/segments/extents.h"

#include <bit>

#include "commit/disk_space.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "commit/segments/segment_mappings.h"
#include "commit/source.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_SHARED_STATE(ExtentTables, extent_tables, /*fork=*/&ExtentTables::forget_free_extents,
                /*resume=*/os::kKept);

namespace {

using store::ExtentRecord;
using store::range_of_extent;

constexpr size_t kBuckets = 1 << 20;

std::atomic<ExtentIndex>& bucket_of(SegmentId segment, size_t offset) {
  return extent_tables.buckets[((segment * 0x9e3779b97f4a7c15 >> 32) + offset / kExtentSize) % kBuckets];
}

// Without the lock, it may miss one while another segment is being destroyed.
ExtentIndex search(SegmentId segment, size_t offset) {
  ExtentIndex extent = bucket_of(segment, offset);
  while (extent != 0 &&
         (extent_entry(extent).segment != segment || extent_entry(extent).chunk != offset / kExtentSize))
    extent = extent_entry(extent).next_in_bucket;
  return extent;
}

void link_extent(ExtentIndex index, ExtentRecord record) {
  Extent& extent = extent_entry(index);
  std::atomic<ExtentIndex>& bucket = bucket_of(record.segment, record.chunk * kExtentSize);
  extent.chunk = record.chunk;
  extent.segment = record.segment;
  extent.next = segment_entry(record.segment).extents;
  extent.next_in_bucket = bucket.load();
  segment_entry(record.segment).extents = index;
  bucket = index;
}

void unlink_extent(ExtentIndex index) {
  Extent& extent = extent_entry(index);
  std::atomic<ExtentIndex>* link = &bucket_of(extent.segment, extent.offset());
  while (*link != index) link = &extent_entry(*link).next_in_bucket;
  *link = extent.next_in_bucket.load();
  extent.segment = 0;
  extent.next = std::exchange(extent_tables.first_free, index);
}

void write_record(ExtentIndex extent, ExtentRecord record, WordLogger log = nullptr) {
  const Address place = store::address_of_extent_record(extent);
  const auto word = std::bit_cast<uint64_t>(record);
  log != nullptr ? log(place, word) : page_policy->write_word(place, word);
}

// `with_data` is false if all of it is about to be discarded.
void load(ExtentIndex index, bool with_data) {
  Extent& extent = extent_entry(index);
  if (!extent.is_unloaded) return;
  auto& locks = extent_tables.loading_locks;
  const os::Locked locked(locks[index % std::size(locks)]);
  if (!extent.is_unloaded) return;
  const PageIndex first = store::first_page_of(index);
  with_data ? load_piece(first) : page_policy->piece_loaded(first);
  extent.is_unloaded = false;
  --segment_entry(extent.segment).unloaded;
}

bool refuse_record(ExtentIndex extent, store::Error& error) {
  return store_directory().damaged(store::FileId::kExtents, error, "the record of frame ", extent,
                                   " is invalid. See nvthreads check");
}

void link_stored(ExtentIndex extent, ExtentRecord record) {
  link_extent(extent, record);
  extent_entry(extent).is_unloaded = true;
  ++segment_entry(record.segment).stored;
  ++segment_entry(record.segment).unloaded;
  extent_tables.used = std::max(extent_tables.used, extent + 1);
}

bool read_table(ExtentIndex table, store::Error& error) {
  extent_entry(table).is_unloaded = true;
  load_extent(table);
  const os::ScopedArray<ExtentRecord> records(store::kExtentsPerTable);
  working_file->read_padded(records.begin(), kExtentSize, file_offset_of(store::first_page_of(table)));
  for (ExtentIndex extent = table + 1; extent < table + store::kExtentsPerTable; ++extent) {
    const ExtentRecord record = records[extent - table];
    if (record.segment == 0) continue;
    if (!record.is_plausible() || extent >= most_extents() ||
        search(record.segment, record.chunk * kExtentSize) != 0) {
      return refuse_record(extent, error);
    }
    link_stored(extent, record);
  }
  return true;
}

// Taking it out of its segment's list would be a search, so list_extents_again() mends those.
void drop_stored(ExtentIndex index) {
  Extent& extent = extent_entry(index);
  Segment& segment = segment_entry(extent.segment);
  if (extent.is_unloaded.exchange(false)) --segment.unloaded;
  working_file->zero(file_offsets_of(range_of_extent(index)));
  segment.extents = 0;
  extent_tables.has_broken_lists = true;
  unlink_extent(index);
}

void follow_record(ExtentIndex index, ExtentRecord record) {
  const Extent& extent = extent_entry(index);
  if (extent.segment == record.segment && (record.segment == 0 || extent.chunk == record.chunk)) return;
  if (extent.segment != 0) drop_stored(index);
  if (record.segment == 0) return;
  // One that was made up, or whose own record has yet to be followed.
  if (const ExtentIndex former = search(record.segment, record.chunk * kExtentSize)) drop_stored(former);
  link_stored(index, record);
  // A thread that has mapped the segment reads a part without an extent as zeros, with no fault.
  if (segment_entry(record.segment).size != 0) load_extent(index);
}

void reload_records(ExtentIndex table, ByteRange place) {
  const os::ScopedArray<ExtentRecord> records(place.size() / sizeof(ExtentRecord));
  load_place(place);
  working_file->read_padded(records.begin(), place.size(), file_offsets_of(place).begin);
  for (ExtentIndex extent = table + place.begin % kExtentSize / sizeof(ExtentRecord);
       const ExtentRecord record : records) {
    const bool fits = extent < most_extents() - extent_tables.made_up;
    if (store::Error error;
        record.segment != 0 && !(fits && record.is_plausible()) && !refuse_record(extent, error))
      os::fatal(error.message);
    if (fits && extent != table) follow_record(extent, record);
    ++extent;
  }
}

// A lock's proxy needs an extent, and a source may have none there. It holds zeros, and has no record.
ExtentIndex make_up_extent(ExtentRecord record) {
  ExtentIndex extent = 0;
  while (store::is_table(extent)) extent = most_extents() - ++extent_tables.made_up;
  if (extent < extent_tables.used) os::fatal("the store ", store_path(), " has too much in its segments");
  link_extent(extent, record);
  return extent;
}

}  // namespace

ExtentIndex most_extents() { return space.size() / kGiB * store::kMaxExtents / (store::kSpaceSize / kGiB); }

size_t file_offset_of(PageIndex page) {
  if (!store::is_in_extent(page)) return kPagesOffset + page * kPageSize;
  const ExtentIndex index = store::extent_of(page);
  const Extent& extent = extent_entry(index);
  const size_t within = page % store::kExtentPages * kPageSize;
  // Segment 0 has the tables, and zeros for the free extents.
  if (store::is_table(index))
    return file_offset_of_segment(0) + (1 + index / store::kExtentsPerTable) * kExtentSize + within;
  return (extent.segment == 0 ? file_offset_of_segment(0)
                              : file_offset_of_segment(extent.segment) + extent.offset()) +
         within;
}

bool start_extents(store::Error& error) {
  const size_t stored =
      has_store() ? align_up(working_copy.stored_extents_size, kExtentSize) / kExtentSize : 0;
  if (stored > most_extents())
    return error.set(ENOMEM, "the store ", store_path(), " has too much in its segments for ulimit -v");
  constexpr size_t kExtentsOffset = store::kSegmentLimit * sizeof(Segment) + kBuckets * sizeof(ExtentIndex);
  const long memory =
      process::map_shared(0, align_up(kExtentsOffset + most_extents() * sizeof(Extent), kPageSize));
  if (os::failed(memory)) return error.set(memory, "cannot reserve memory for segments (see ulimit -v)");
  // The flusher sees what the main thread has mapped.
  process::spread_mappings();
  extent_tables.segments = at<Segment>(memory);
  extent_tables.buckets = at<std::atomic<ExtentIndex>>(memory + store::kSegmentLimit * sizeof(Segment));
  extent_tables.extents = at<Extent>(memory + kExtentsOffset);
  extent_tables.used = stored;
  for (ExtentIndex table = 0; table < stored; table += store::kExtentsPerTable) {
    if (!read_table(table, error)) return false;
  }
  for (ExtentIndex extent = extent_tables.used; extent-- > 0;) {
    if (!store::is_table(extent) && extent_entry(extent).segment == 0)
      extent_entry(extent).next = std::exchange(extent_tables.first_free, extent);
  }
  extend_extents(extent_tables.used);
  return true;
}

ExtentIndex find_extent(SegmentId segment, size_t offset) {
  const uint64_t before = extent_tables.destructions;
  const ExtentIndex extent = search(segment, offset);
  if (extent != 0 || (before % 2 == 0 && extent_tables.destructions == before)) return extent;
  const os::Locked locked(extent_tables.lock);
  return search(segment, offset);
}

ExtentIndex take_extent(SegmentId segment, size_t offset, WordLogger log) {
  if (const ExtentIndex extent = search(segment, offset)) return extent;
  const os::Locked locked(extent_tables.lock);
  ExtentIndex extent = search(segment, offset);
  if (extent != 0) return extent;
  const ExtentRecord record{segment, static_cast<uint32_t>(offset / kExtentSize)};
  if (only_reads()) return make_up_extent(record);
  if (extent_tables.first_free != 0) {
    extent = std::exchange(extent_tables.first_free, extent_entry(extent_tables.first_free).next);
  } else {
    extent = extent_tables.used + (store::is_table(extent_tables.used) ? 1 : 0);
    if (extent >= most_extents())
      os::fatal("the store ", store_path(), " is full: its segments have written to ",
                extent * kExtentSize / kGiB, " GiB");
    extent_tables.used = extent + 1;
    extend_extents(extent_tables.used);
  }
  write_record(extent, record, log);
  link_extent(extent, record);
  return extent;
}

void load_extent(ExtentIndex extent) { load(extent, true); }

void reload_extents(ByteRange range) {
  while (!range.empty()) {
    const ExtentIndex index = store::extent_of(store::page_of(range.begin));
    if (index >= most_extents()) return;
    const ByteRange part = range & range_of_extent(index);
    if (store::is_table(index)) {
      reload_records(index, part);
    } else if (extent_entry(index).segment != 0 && !extent_entry(index).is_unloaded) {
      load_place(part);
    }
    range.begin = part.end;
  }
}

void list_extents_again() {
  extend_extents(extent_tables.used);
  if (!std::exchange(extent_tables.has_broken_lists, false)) return;
  const std::span extents(extent_tables.extents, extent_tables.used);
  for (const Extent& extent : extents) segment_entry(extent.segment).extents = 0;
  for (ExtentIndex index = 0; index < extents.size(); ++index) {
    if (const SegmentId segment = extents[index].segment)
      extents[index].next = segment_entry(segment).extents.exchange(index);
  }
}

void discard_in_extent(ByteRange range) {
  load(store::extent_of(store::page_of(range.begin)), range.size() != kExtentSize);
  page_policy->discard_loaded(range);
}

void define_segment(SegmentId segment, const SegmentKind& kind, size_t size, size_t metadata_size) {
  // Under a source, its id may pass to one of another size. The threads' mappings are then of no use.
  if (segment_entry(segment).size != 0 && segment_entry(segment).size != size)
    ++segment_entry(segment).generation;
  segment_entry(segment).kind = &kind;
  segment_entry(segment).metadata_size = metadata_size;
  segment_entry(segment).size = size;
}

bool is_vacant(SegmentId segment) {
  return segment_entry(segment).size == 0 && segment_entry(segment).extents == 0;
}

// An extent is discarded before it is freed, so a crash in between leaves it to be destroyed again.
void destroy_segment(SegmentId id) {
  map_extent_parts();
  if (SegmentMapping* mapping = find_mapping(id)) remove_mapping(*mapping);
  Segment& segment = segment_entry(id);
  const os::Locked locked(extent_tables.lock);
  ++extent_tables.destructions;
  ++segment.generation;
  stop_ignoring(ByteRange::sized(key_in_segment(id, 0), store::kLargestSegment));
  while (const ExtentIndex extent = segment.extents) {
    drop_proxies_in_area(range_of_extent(extent));
    discard_in_extent(range_of_extent(extent));
    write_record(extent, {});
    segment.extents = extent_entry(extent).next;
    unlink_extent(extent);
  }
  // Reading takes memory too.
  working_file->zero(ByteRange::sized(file_offset_of_segment(id), store::kLargestSegment));
  segment.size = segment.stored = 0;
  ++extent_tables.destructions;
}

void destroy_undefined_segments(SegmentId first, SegmentId end) {
  for (ExtentIndex extent = 0; extent < extent_tables.used; ++extent) {
    const SegmentId segment = extent_entry(extent).segment;
    if (first <= segment && segment < end && segment_entry(segment).size == 0) destroy_segment(segment);
  }
}

}  // namespace nv::commit

#include "features/files/segments.h"

#include "commit/regions/ignored_locks.h"
#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"
#include "features/files/sharing/control_block.h"
#include "features/files/sharing/sharing.h"
#include "features/files/unlocked_writes.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

constexpr size_t kAlignment = 2 * kMiB;

// A segment keeps its addresses and its extents when it is given back, since other threads may still have it
// mapped, with pages open.
struct Places {
  std::array<FileSegment, kFileSegments> all;
  std::array<bool, kFileSegments> is_taken;
  std::atomic<size_t> count;
  size_t used;  // Of the addresses that follow the control block.

  void forget_unless_borrowed() {
    if (!is_any_file_segment_taken()) count = used = 0;
  }
};
NV_SHARED_STATE(Places, places, /*fork=*/&Places::forget_unless_borrowed, /*resume=*/os::kKept);

struct FileKind final : SegmentKind {
  constexpr FileKind() : SegmentKind(kFileZone, "a mapped file") {}

  Reached reach(ByteRange range, Access /*access*/) const override {
    const FileSegment* segment = file_segment_at(range.begin);
    if (segment == nullptr || is_borrowing()) return {};
    SegmentMapping* mapping = find_mapping(segment->id);
    const bool was_hidden = mapping == nullptr;
    if (was_hidden) mapping = show_mapping(segment->id, segment->range.begin, segment->range.size(), true);
    if (mapping == nullptr) refuse_segment_mapping(-ENOMEM);
    return {mapping, range & segment->range, was_hidden};
  }

  ByteRange find_home(SegmentId segment, size_t mapped) const override {
    return ByteRange::sized(places.all[index_of(segment)].range.begin, footprint_of(mapped));
  }

  void opening(Address address, bool is_runtimes) const override { note_opening(address, is_runtimes); }
  // Bytes that reach the working copy ahead of their merge would pass for a child's.
  bool accepts_declared_write() const override {
    if (is_lending()) return false;
    note_file_change();
    return true;
  }
  void* find_proxy(const void* object, uint32_t size, int type) const override {
    return file_segment_at(address_of(object)) != nullptr ? find_file_proxy(object, size, type) : nullptr;
  }
  bool drop_proxies(ByteRange range) const override {
    if (file_segment_at(range.begin) == nullptr) return false;
    drop_file_proxies(range);
    return true;
  }
  bool holds_proxy(Address address) const override {
    return places.count != 0 && kControlZone.contains(address);
  }
  bool is_copied_at_fork() const override { return false; }
};
constinit const FileKind file_kind;

// Under ulimit -v, files get as many addresses as the heap does.
size_t largest_new_segment() {
  const size_t all = has_limited_addresses() ? space.size() : kFileZone.end - kControlZone.end;
  const size_t left = (all - places.used) / footprint_of(1);
  return places.count == places.all.size() ? 0
                                           : align_down(std::min(left, store::kLargestSegment), kAlignment);
}

// The smallest that is free and large enough.
FileSegment reuse(size_t size) {
  std::optional<size_t> best;
  for (size_t each = 0; each < places.count; ++each) {
    const size_t found = places.all[each].range.size();
    if (!places.is_taken[each] && found >= size && (!best || found < places.all[*best].range.size()))
      best = each;
  }
  if (!best) return {};
  places.is_taken[*best] = true;
  return places.all[*best];
}

FileSegment add(size_t size) {
  const size_t index = places.count;
  places.all[index] = {static_cast<SegmentId>(kFirstFileSegment + index),
                       ByteRange::sized(kControlZone.end + places.used, size)};
  places.is_taken[index] = true;
  places.used += footprint_of(size);
  define_segment(places.all[index].id, file_kind, size, 0);
  ++places.count;
  return places.all[index];
}

// Where the working copy's file has the range.
ByteRange in_working_file(ByteRange range) {
  const FileSegment& segment = *file_segment_at(range.begin);
  return ByteRange::sized(file_offset_of_segment(segment.id) + (range.begin - segment.range.begin),
                          range.size());
}

ByteRange find_data(ByteRange range, ByteRange (os::File::*find)(ByteRange) const) {
  if (range.empty()) return {};
  const ByteRange offsets = in_working_file(range);
  const ByteRange data = (*working_file.*find)(offsets);
  return data.empty() ? data : ByteRange::sized(range.begin + (data.begin - offsets.begin), data.size());
}

}  // namespace

void add_file_segment_kind() { add_segment_kind(file_kind); }

void peek_stored_segment(SegmentId segment, ByteRange offsets, void* copy) {
  load_extents(segment, offsets);
  working_file->read_padded(copy, offsets.size(), file_offset_of_segment(segment) + offsets.begin);
}

FileSegment take_file_segment(size_t needed, size_t wanted) {
  if (needed > store::kLargestSegment) return {};
  needed = align_up(needed, kAlignment);
  const size_t largest = largest_new_segment();
  // What is merely wanted must leave addresses for other files.
  const size_t spare =
      align_down(has_limited_addresses() ? largest / (4 + places.count) : largest, kAlignment);
  wanted = std::max(needed, std::min(align_up(wanted, kAlignment), spare));
  if (const FileSegment found = reuse(wanted); found.id != 0) return found;
  return wanted <= largest ? add(wanted) : reuse(needed);
}

FileSegment take_file_segment_at(ByteRange range) {
  if (const FileSegment* known = file_segment_at(range.begin)) {
    places.is_taken[index_of(known->id)] = true;
    return *known;
  }
  places.used = range.begin - kControlZone.end;
  return add(range.size());
}

void give_file_segment_back(SegmentId segment) {
  // What the thread has yet to publish would come after the zeros.
  if (SegmentMapping* mapping = find_mapping(segment)) remove_mapping(*mapping);
  map_extent_parts();
  stop_ignoring(ByteRange::sized(key_in_segment(segment, 0), store::kLargestSegment));
  drop_file_proxies(places.all[index_of(segment)].range);
  stop_lending(segment);
  const auto discard = [](ExtentIndex extent, ByteRange /*part*/) {
    discard_in_extent(store::range_of_extent(extent));
  };
  for_each_extent(segment, {0, kExtentSize}, discard);
  for_each_extent(segment, {kExtentSize, store::kLargestSegment}, discard);
  working_file->zero(ByteRange::sized(file_offset_of_segment(segment), store::kLargestSegment));
  places.is_taken[index_of(segment)] = false;
}

bool is_file_segment_taken(SegmentId segment) { return places.is_taken[index_of(segment)]; }

bool is_any_file_segment_taken() {
  return std::ranges::count(std::span(places.is_taken).first(places.count), true) != 0;
}

const FileSegment& adopt_file_segment(std::span<const FileSegment> all, SegmentId segment) {
  std::ranges::copy(all, places.all.begin());
  places.count = all.size();
  places.is_taken[index_of(segment)] = true;
  return places.all[index_of(segment)];
}

std::span<const FileSegment> file_segments() { return std::span(places.all).first(places.count); }

const FileSegment* file_segment_at(Address address) {
  const std::span all = file_segments();
  const auto found = std::ranges::upper_bound(all, address, {},
                                              [](const FileSegment& segment) { return segment.range.end; });
  return found != all.end() && found->range.contains(address) ? &*found : nullptr;
}

void peek_file_segment(ByteRange range, void* copy) {
  working_file->read_padded(copy, range.size(), in_working_file(range).begin);
}

ByteRange next_data_in_file_segment(ByteRange range) { return find_data(range, &os::File::next_data); }

ByteRange from_next_data_in_file_segment(ByteRange range) {
  return find_data(range, &os::File::from_next_data);
}

void clear_in_file_segment(ByteRange range) {
  if (!is_borrowing()) return clear_in_segment(range);
  open_borrowed(range.begin);
  punch_file_segment(range);
}

void overwrite_file_segment(ByteRange range, const void* bytes) {
  working_file->write_at(bytes, range.size(), in_working_file(range).begin);
}

void punch_file_segment(ByteRange range) { working_file->zero(in_working_file(range)); }

}  // namespace nv::files

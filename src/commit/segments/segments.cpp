// Starting segments, finding their kinds, and showing and hiding them.
#include "commit/segments/segments.h"

#include "commit/regions/lock_proxies.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"

namespace nv::commit {

// The observer stops segments in a forked child, before the layers above hear of the fork.
NV_SHARED_STATE(SegmentRegistry, segment_registry, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

bool make_room_in_working_file(store::Error& error) {
  const long result = working_file->is_open()
                          ? working_file->resize(kWorkingFileSize)
                          : working_file->create_in_memory("nvthreads-working-copy", kWorkingFileSize);
  return result == 0 ||
         error.set(result, "cannot make room for segments (memfd_create): ", os::Errno{result});
}

void note_started() {
  if (!proxied.empty()) proxied.end = os::kSegmentZone.end;
  segment_registry.is_started = true;
  serve_segment_zone();
}

}  // namespace

ByteRange SegmentKind::part_left_of(ByteRange range) const {
  for (const SegmentKind* earlier : segment_registry.kinds) {
    if (earlier == this) break;
    if (!earlier->zone.overlaps(range)) continue;
    range = earlier->zone.contains(range.begin) ? ByteRange{earlier->zone.end, range.end}
                                                : ByteRange{range.begin, earlier->zone.begin};
  }
  return range;
}

void SegmentKind::show_inherited(SegmentId segment, Address address, bool is_writable) const {
  if (!show_segment(segment, address, is_writable)) refuse_segment_mapping(-ENOMEM);
}

void add_segment_kind(const SegmentKind& kind) { segment_registry.kinds.add(kind); }

const SegmentKind* kind_at(Address address) {
  for (const SegmentKind* kind : segment_registry.kinds) {
    if (kind->zone.contains(address)) return kind;
  }
  return nullptr;
}

Placement find_placement(Address address) {
  const SegmentKind* kind = kind_at(address);
  return kind != nullptr && has_segments() ? kind->find(address) : Placement{};
}

bool start_segments(store::Error& error) {
  if (has_segments()) return true;
  process::catch_up_mappings();
  if (!is_unmapped(os::kSegmentZone)) {
    return error.set(EADDRINUSE, "the program has mapped something between ", os::Hex{os::kSegmentZone.begin},
                     " and ", os::Hex{os::kSegmentZone.end}, ", where the store's segments must lie");
  }
  if (!make_room_in_working_file(error) || !start_extents(error)) return false;
  note_started();
  return true;
}

void restart_segments() {
  if (store::Error error; !make_room_in_working_file(error)) os::fatal(error.message);
  note_started();
}

void leave_segments(bool is_exiting) {
  if (has_segments()) segment_registry.kinds.notify(&SegmentKind::thread_leaving, is_exiting);
}

bool show_segment(SegmentId segment, Address address, bool is_writable) {
  return show_mapping(segment, address, segment_entry(segment).size, is_writable) != nullptr;
}

bool hide_segment(SegmentId segment, bool is_requested) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping == nullptr) return false;
  if (mapping->is_shown) {
    // If the thread has allocated outside a region, others depend on it, and should not have to wait for its
    // next release.
    if (is_requested) close_written(*mapping, true);
    hide_mapping(*mapping);
  }
  return mapping->key != process::kNoProtectionKey;
}

// No address has this bit, and no key of the client's lacks the next.
Key key_in_segment(SegmentId segment, size_t offset) {
  return uint64_t{1} << 62 | (segment * store::kLargestSegment + offset);
}

Key key_of_object(const void* object) {
  const Address address = address_of(object);
  if (!is_in_segment_zone(address)) return address;
  const Reached reached = reach_segment({address, address + 1}, Access::kRead);
  return reached.mapping != nullptr ? key_in_segment(reached.mapping->segment, reached.offsets().begin)
                                    : address;
}

}  // namespace nv::commit

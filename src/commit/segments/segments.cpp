// Starting segments, showing and hiding them, and following threads.
#include "commit/segments/segments.h"

#include <sys/mman.h>

#include "commit/files/loan_board.h"
#include "commit/files/loans.h"
#include "commit/private/private_pages.h"
#include "commit/regions/lock_proxies.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/segments/segment_life.h"
#include "commit/succession/heir.h"
#include "commit/succession/inherited_memory.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit SegmentClient* segment_client = nullptr;
NV_PER_THREAD SegmentId window_segment = 0;
NV_PER_THREAD SegmentId childs_window = 0;

namespace {

class NoClient final : public SegmentClient {
  void reveal(Address /*address*/) override {}
  void explain(Address /*address*/, Access /*access*/, os::Text& /*line*/) override {}
  void follow() override {}
  void thread_started(bool /*reused*/) override {}
  void thread_leaving() override {}
  void forked() override {}
};
constinit NoClient no_client;

constinit std::atomic<SegmentId> windows[process::kMaxThreads] = {};

struct ForkedSegment {
  ByteRange range;
  std::byte* copy;
};
NV_PER_THREAD os::Array<ForkedSegment> forked_segments;

// If the thread has allocated outside a region, others depend on it, and should not have to wait for its next
// release.
void hide_on_request(SegmentMapping& mapping) {
  if (std::exchange(mapping.was_written, false)) close_segment(mapping.segment, true);
  hide_mapping(mapping);
}

bool make_room_in_working_file(store::Error& error) {
  if (!working_file->is_open() && has_seals)
    return error.set(EBUSY, "without a store, spaces and pools must be used before a view is sealed");
  const long result = working_file->is_open()
                          ? working_file->resize(kWorkingFileSize)
                          : working_file->create_in_memory("nvthreads-working-copy", kWorkingFileSize);
  return result == 0 ||
         error.set(result, "cannot make room for spaces and pools (memfd_create): ", os::Errno{result});
}

}  // namespace

bool start_segments(store::Error& error) {
  if (segment_client != nullptr) return true;
  process::catch_up_mappings();
  if (!is_unmapped(os::kSegmentZone)) {
    return error.set(EADDRINUSE, "the program has mapped something between ", os::Hex{os::kSegmentZone.begin},
                     " and ", os::Hex{os::kSegmentZone.end},
                     ", where spaces, pools and mapped files must lie");
  }
  if (!make_room_in_working_file(error) || !start_extents(error)) return false;
  if (!proxied.empty()) proxied.end = os::kSegmentZone.end;
  segment_client = &no_client;
  process::zone_in_use = process::segment_zone_in_use = true;
  return true;
}

bool start_segments(SegmentClient& client, store::Error& error) {
  if (!start_segments(error)) return false;
  segment_client = &client;
  return true;
}

void set_window(SegmentId segment) {
  if (segment == window_segment) return;
  if (SegmentMapping* old = find_mapping(window_segment); old != nullptr && old->is_shown)
    hide_on_request(*old);
  windows[self.index] = window_segment = segment;
  choose_restrictions();
  if (find_mapping(segment) != nullptr) show_mapping(segment, kWindowZone.begin, 1, true);
}

bool is_in_any_window(SegmentId segment) {
  return std::ranges::any_of(process::all_threads(), [&](const process::Thread& thread) {
    return thread.live() && windows[thread.index()] == segment;
  });
}

bool show_segment(SegmentId segment, Address address, bool is_writable) {
  return show_mapping(segment, address, segment_table[segment].size, is_writable) != nullptr;
}

bool hide_segment(SegmentId segment, bool is_requested) {
  SegmentMapping* mapping = find_mapping(segment);
  if (mapping != nullptr && mapping->is_shown)
    is_requested ? hide_on_request(*mapping) : hide_mapping(*mapping);
  return mapping != nullptr && mapping->key != process::kNoProtectionKey;
}

// No address has this bit, and no key of the client's lacks the next.
Key key_in_segment(SegmentId segment, size_t offset) {
  return uint64_t{1} << 62 | (segment * store::kLargestSegment + offset);
}

Key key_of_object(const void* object) {
  const Address address = address_of(object);
  const Reached reached =
      is_in_segment_zone(address) ? reach_segment({address, address + 1}, Access::kRead) : Reached{};
  return reached.mapping != nullptr ? key_in_segment(reached.mapping->segment, reached.offsets().begin)
                                    : address;
}

void pass_window(process::ThreadIndex child) {
  if (segment_client != nullptr) windows[child] = childs_window != 0 ? childs_window : window_segment;
}

void begin_with_segments(bool reused) {
  if (segment_client == nullptr) return;
  if (!reused) forget_mappings();
  // Without a store, a reused process still shows its last thread's space.
  set_window(windows[self.index]);
  childs_window = 0;
  segment_client->thread_started(reused);
}

void leave_segments() {
  if (segment_client == nullptr) return;
  segment_client->thread_leaving();
  // Without proxies, robust locks that the thread leaves behind have yet to be marked where they lie.
  if (has_store()) set_window(0);
}

void unmap_segments(bool secret_too) {
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.segment != 0 && (secret_too || !segment_table[mapping.segment].is_secret))
      remove_mapping(mapping);
  }
}

void load_segments_for_fork() {
  prepare_to_lend();
  if (window_segment != 0) reach_segment(ByteRange::sized(kWindowZone.begin, 1), Access::kRead);
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.segment != 0 && !mapping.is_shown && has_limited_addresses()) remove_mapping(mapping);
    if (mapping.is_shown) load_extents(mapping.segment, {0, store::kLargestSegment});
  }
}

void copy_segments_for_fork() {
  lend_file_segments();
  if (segment_client != nullptr) segment_client->forking();
  for (const SegmentMapping& mapping : all_mappings()) {
    if (!mapping.is_shown || store::is_file_segment(mapping.segment)) continue;
    // Every block ends with a word that is not zero, and the child cannot allocate.
    const size_t start = file_offset_of_segment(mapping.segment);
    size_t size = kPageSize;
    for_each_working_data(ByteRange::sized(start, align_up(segment_table[mapping.segment].size, kGiB)),
                          [&](ByteRange data) { size = data.end - start; });
    const ByteRange range = ByteRange::sized(mapping.view, size);
    forked_segments.push_back({range, copy_for_fork(range, start)});
    list_segment(mapping, range);
    if (!is_forking_heir()) fold_proxies_into(mapping.segment, forked_segments.back().copy);
  }
  if (!forked_segments.empty())
    os::sys(SYS_madvise, forked_segments.begin(), forked_segments.capacity_in_bytes(), MADV_DOFORK);
}

void finish_forking_segments(bool in_child) {
  for (const auto& [range, copy] : forked_segments) {
    in_child ? install_fork_copy(copy, range) : os::unmap_private(copy, range.size());
  }
  forked_segments.release();
  if (!in_child) return finish_lending();
  if (segment_client == nullptr) return;
  std::exchange(segment_client, nullptr)->forked();
  if (!has_store()) working_file->forget();
  forget_mappings();
  forget_extents();
  window_segment = 0;
}

void restart_segments(SegmentClient& client) {
  if (store::Error error; !make_room_in_working_file(error)) os::fatal(error.message);
  proxied.end = os::kSegmentZone.end;
  segment_client = &client;
  process::segment_zone_in_use = true;
}

void start_borrowed_segments() { segment_client = &no_client; }

}  // namespace nv::commit

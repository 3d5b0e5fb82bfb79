// A thread's view under tracked pages, and how its faults and the kernel's buffers are served.
#include <sys/mman.h>

#include "commit/disk_space.h"
#include "commit/regions/undo_log.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/tracked/dense_pages.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/records.h"
#include "commit/tracked/tracked_policy.h"
#include "commit/working_copy.h"
#include "process/stores/stores.h"

namespace nv::commit {
namespace {

alignas(kPageSize) constexpr Page kEmptyPage{};

PageRun run_of(ByteRange place) { return {store::page_of(place.begin), store::page_of(place.end)}; }

// A dense site earns its keep with pages in sequence.
bool spends_credit(process::OwnSite& site, PageIndex page) {
  if (site.credit == 0) return false;
  site.credit = dense_pages.streams.lead_to(page) ? std::min<uint16_t>(site.credit + 1, 2 * kDenseCredit)
                                                  : site.credit - 1;
  return true;
}

bool is_better_noted(process::FaultingStore store, PageIndex page) {
  process::OwnSite& site = process::own_sites.all[store.number];
  if (options.settings->stores == config::Stores::kPages) return is_open_elsewhere(page);
  if (!spends_credit(site, page)) return true;
  if (may_open_for_speed() && !is_open_elsewhere(page)) return false;
  site.credit /= 2;
  return true;
}

// On an open page, a stray write to the allocator's metadata would look like the allocator's own.
bool needs_check(PageIndex page, Address address) {
  if (validator == nullptr) return false;
  if (!store::is_in_extent(page) && store::area_of(address) != store::kHeapArea) return true;
  return self.busy == 0 && validator->find_object(placement_of_page(page), address).empty();
}

// Bytes in another thread's ledger never count as the opener's, so a roll-back would leave them changed.
void clear_way_for_roll_back(PageRun run) {
  if (undo_log.is_recording() && self.busy == 0 && has_others_loose_bytes(run) && !await_cut())
    undo_log.give_up("another thread's writes to the same page could not be logged first");
}

// For an address of the view, in a page that is readable. Returns false if the fault has another cause.
bool serve_write(PageIndex page, Address address) {
  if (ledger.open_pages.contains(page) || !may_write(view_of(page))) return false;
  const std::optional<process::FaultingStore> store = process::find_faulting_store();
  const bool is_to_be_noted = store && (is_better_noted(*store, page) || needs_check(page, address));
  if (is_to_be_noted && process::run_in_stub(store->number)) return true;
  const uint64_t epoch = ledger.grant_epoch;
  const bool has_choice = store && !is_to_be_noted && options.has_names;
  const PageRun wanted{page, page + 1};
  if (!dense_pages.has_room()) kTrackedPolicy.spill();
  const PageRun run = dense_pages.streams.run_for_fault(page);
  clear_way_for_roll_back(run);
  // If another thread opens the page first, the store faults again, to be noted or to ask once more.
  const PageRun needed = has_choice || ask_for_pages(wanted) ? PageRun{} : wanted;
  begin_writes(self.busy == 0);
  // While it waited, the thread may have lost the segment or the right to write.
  if (ledger.grant_epoch == epoch || (!store::is_in_extent(page) && may_write(view_of(page))))
    dense_pages.open(run, needed);
  return true;
}

// Until the call returns, nobody can have been handed what the kernel has written. So these are not yet
// loose. Returns false if the place's segment may no longer be shown.
bool open_for_kernel(ByteRange place) {
  if (needs_order()) {
    self.holds_buffers = true;
    ledger.writer->holds_buffers = true;
  }
  const uint64_t epoch = ledger.grant_epoch;
  clear_way_for_roll_back(run_of(place));
  ask_for_pages(run_of(place));
  // The call's other buffers have then closed too, so the gate must attempt it again.
  if (ledger.grant_epoch != epoch) {
    self.attention = true;
    if (store::is_in_extent(run_of(place).first)) return false;
  }
  if (!writes_loosely()) begin_writes(false);
  dense_pages.open(run_of(place), run_of(place));
  return true;
}

void stop_holding_buffers() {
  if (std::exchange(self.holds_buffers, false)) ledger.writer->holds_buffers = false;
}

void log_adopted(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
  process::count(Counter::kLogPages);
  reserve_image(index);
  records.add_page(index, page, lines, masks);
  watch_next_unlock();
}

void give_up_changes_of(ByteRange block, uint64_t kept_bits) {
  ledger.objects = {};
  if (validator == nullptr || !has_twins()) return;
  ensure_view();
  for_each_place_of_block(block, [&](ByteRange place) { dense_pages.give_up_changes(place, kept_bits); });
}

}  // namespace

bool TrackedPolicy::load_libraries(os::Text& reason) const {
  if (process::load_store_decoder(reason)) return true;
  reason.add(", and tracked pages need it: install it, or set NVTHREADS_PAGES to private or shared");
  return false;
}

void TrackedPolicy::adopt(PageIndex first, std::span<const Page> pages) const {
  check_copying(working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize));
  store::ByteMasks masks;
  const LogGuard guard;
  records.begin(false);
  for (const Page& page : pages) log_adopted(first++, page, page_differ(page, kEmptyPage, masks), masks);
  records.flush(kNoKey, Then::kStaysOpen);
}

void TrackedPolicy::adopt_copy(PageIndex index, const Page& page, uint64_t sum, uint64_t stored_sum) const {
  if (sum == stored_sum) return;
  store::ByteMasks every_byte;
  every_byte.fill(~uint64_t{0});
  const LogGuard guard;
  records.begin(false);
  log_adopted(index, page, ~uint64_t{0}, every_byte);
  records.flush(kNoKey, Then::kStaysOpen);
}

// A new thread maps its own, or it would start with this one's pages open.
void TrackedPolicy::map_view() const {
  map_part_of_view(space, MAP_SHARED | MAP_FIXED_NOREPLACE);
  os::sys(SYS_madvise, space.begin, space.size(), MADV_DONTFORK);
  map_ledger();
  finish_view();
  map_direct_ranges(true);
}

void TrackedPolicy::protect_view() const {
  drop_grants();
  if (has_view) rest_view();
}

void TrackedPolicy::map_directly(ByteRange range) const {
  make_readable(range);
  protect(range, PROT_READ | PROT_WRITE);
  for (PageIndex page = run_of(range).first; page < run_of(range).end; ++page)
    ledger.open_pages.set(page, true);
}

bool TrackedPolicy::fault(Address address, Access access) const {
  const bool was_hidden = make_readable({address, address + 1});
  return (access == Access::kWrite && serve_write(store::page_of(address), address)) || was_hidden;
}

// No page may close between the opening of a call's first buffer and the call.
void TrackedPolicy::begin_buffers() const {
  if (!has_view) return;
  stop_holding_buffers();
  if (!dense_pages.has_room(2)) spill();
  follow();
}

void TrackedPolicy::open_buffer(ByteRange range) const {
  open_for_kernel(range);
  if (!writes_loosely()) self.writable = range;
}

void TrackedPolicy::end_buffers() const {
  stop_holding_buffers();
  if (ledger.noting != Noting::kOwn) spill();
  // No nudge comes to a thread whose only loose writes are the kernel's.
  if (ledger.noting == Noting::kNothing && self.busy == 0 && is_cut_wanted()) yield_loose_writes();
  follow();
}

bool TrackedPolicy::open_in_segment(const Reached& reached) const {
  PageIndex page = 0;
  for_each_place(reached, [&](ByteRange place) { page = store::page_of(place.begin); });
  return serve_write(page, reached.range.begin);
}

void TrackedPolicy::open_buffer_in_segment(const Reached& reached) const {
  bool is_shown = true;
  for (ByteRange left = reached.range; is_shown && !left.empty();) {
    const ByteRange part{left.begin, std::min(left.end, align_up(left.begin + 1, kExtentSize))};
    for_each_place({reached.mapping, part}, [&](ByteRange place) { is_shown = open_for_kernel(place); });
    left.begin = part.end;
  }
}

// The ledger knows lines by their addresses in the view, which another segment may come to have.
void TrackedPolicy::close_segment(store::SegmentId /*segment*/, bool /*may_end*/) const {
  const Timed timed;
  spill();
  drop_grants();
}

void TrackedPolicy::moving_working_copy() const {
  publish_ledger();
  drop_grants();
}

bool TrackedPolicy::is_using_open_pages() const { return dense_pages.is_comparing(); }

void TrackedPolicy::drop_copies(bool loses_right_to_write) const {
  if (has_view) {
    spill();
    os::sys(SYS_madvise, ledger.tables, sizeof(LedgerTables), MADV_DONTNEED);
  }
  drop_grants();
  records.release_buffer();
  const TwinsShown hidden_from_now_on;
  if (loses_right_to_write) undo_log.give_up("it has lost a privilege");
}

void TrackedPolicy::page_discarded(PageIndex page) const {
  const TwinNumber number = has_twins() ? twin_of(page) : 0;
  if (number == 0) return;
  twin_entry(number).is_zero = true;
  if (twin_entry(number).first_opener != self.index) twin_entry(number).is_disturbed = true;
}

// Noted bytes were checked as they were stored, so only open pages must look as if the block had not been
// written.
void TrackedPolicy::drop_changes(ByteRange range) const { give_up_changes_of(range, ~uint64_t{0}); }

bool TrackedPolicy::zero_changes(ByteRange range) const {
  give_up_changes_of(range, 0);
  return false;
}

}  // namespace nv::commit

// A thread's copy-on-write view, and the ways in which writes enter and leave it between releases.
#include <sys/mman.h>

#include "commit/private/private_pages.h"
#include "commit/private/publisher.h"
#include "commit/regions/undo_log.h"
#include "commit/segments/extents.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

using store::page_of;

alignas(kPageSize) constexpr Page kZeroPage{};

void map_privately(ByteRange range, int placement) {
  map_part_of_view(range, MAP_PRIVATE | MAP_NORESERVE | placement);
  // A new thread maps its own, which is cheaper than copying this one's page tables and then dropping them.
  os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTFORK);
}

// Unless the thread has no change that a validator could see.
template <class Visit>
void for_each_inspected_place(ByteRange block, Visit visit) {
  if (validator != nullptr && !open_pages.all().empty()) for_each_place_of_block(block, visit);
}

// For a page that is readable. Returns false if it was open.
bool open_for_write(PageIndex page) {
  if (open_pages.is_open(page)) return false;
  if (open_pages.is_fragmented()) {
    if (!store::is_in_extent(page) && open_pages.open_without_splitting(page)) return true;
    kPrivatePolicy.spill();
  }
  open_pages.open_for_fault(page);
  // The page is now newer than the others.
  kPrivatePolicy.refresh();
  return true;
}

}  // namespace

void PrivatePolicy::map_view() const {
  map_privately(space, MAP_FIXED_NOREPLACE);
  private_view.is_primed = prime_private_view(space, store::kAreas[store::kNameArea].range.end - kPageSize);
  finish_view();
  map_direct_ranges(true);
}

void PrivatePolicy::protect_view() const {
  if (has_view) rest_view();
}

// Without priming, only a new mapping merges with its neighbours, and ends the charge for the pages.
void drop_private_copies(ByteRange range) {
  if (private_view.is_primed || !space.contains(range.begin)) {
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTNEED);
  } else {
    map_privately(range, MAP_FIXED);
  }
  protect(range, PROT_READ);
}

bool PrivatePolicy::fault(Address address, Access access) const {
  const bool was_hidden = make_readable({address, address + 1});
  return (access == Access::kWrite && open_for_write(page_of(address))) || was_hidden;
}

// No page may close between the opening of a call's first buffer and the call.
void PrivatePolicy::begin_buffers() const {
  if (open_pages.is_fragmented(2)) spill();
}

void PrivatePolicy::open_buffer(ByteRange range) const {
  open_pages.open(page_of(range.begin), page_of(range.end));
  self.writable = range;
}

bool PrivatePolicy::open_in_segment(const Reached& reached) const {
  bool opened = false;
  for_each_place(reached, [&](ByteRange place) { opened = open_for_write(page_of(place.begin)); });
  return opened;
}

void PrivatePolicy::open_buffer_in_segment(const Reached& reached) const {
  for_each_place(reached, [](ByteRange place) { open_pages.open(page_of(place.begin), page_of(place.end)); });
}

// The validator may read a segment in the middle of a comparison.
bool PrivatePolicy::is_using_open_pages() const { return private_view.is_comparing; }

void PrivatePolicy::drop_copies(bool loses_right_to_write) const {
  if (has_view) spill();
  open_pages.release_twins();
  publisher.release_buffers();
  if (loses_right_to_write) undo_log.give_up("it has lost a privilege");
}

void PrivatePolicy::write(ByteRange place, const std::byte* bytes) const {
  for (Address next = 0; !place.empty(); bytes += next - std::exchange(place.begin, next)) {
    next = std::min(align_down(place.begin, kPageSize) + kPageSize, place.end);
    if (open_pages.is_open(page_of(place.begin))) {
      std::memcpy(at(view_of(page_of(place.begin)) + place.begin % kPageSize), bytes, next - place.begin);
    } else {
      publisher.write_through(place.begin, {bytes, next - place.begin});
    }
  }
  self.interest |= process::kReleases;
}

void PrivatePolicy::page_discarded(PageIndex page) const {
  ++version_of(page);
  ++private_pages.merges;
}

void PrivatePolicy::map_directly(ByteRange range) const {
  working_file->map(range.begin, range.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                    offset_of(range.begin));
  os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTFORK);
  open_pages.exempt(range);
}

void PrivatePolicy::check_futex(Address word) const {
  if (!is_direct(word))
    os::fatal("a futex in persistent memory (at ", os::Hex{word},
              ") needs NVTHREADS_PAGES=tracked or shared");
}

void PrivatePolicy::drop_changes(ByteRange range) const {
  for_each_inspected_place(range, [](ByteRange place) { open_pages.revert(place); });
}

bool PrivatePolicy::zero_changes(ByteRange range) const {
  bool differs = false;
  for_each_inspected_place(range, [&](ByteRange place) { differs |= open_pages.zero_changes(place); });
  return differs;
}

void PrivatePolicy::adopt(PageIndex first, std::span<const Page> pages) const {
  // This spares the merges a fault for each page. Nobody can see them yet.
  working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize);
  store::ByteMasks masks;
  for (const Page& page : pages)
    publisher.add(first++, page, private_pages.diff(page, kZeroPage, masks), masks, nullptr);
  self.interest |= process::kReleases;
}

void PrivatePolicy::adopt_copy(PageIndex index, const Page& page, uint64_t sum, uint64_t stored_sum) const {
  if (sum == stored_sum) return;
  store::ByteMasks every_byte;
  every_byte.fill(~uint64_t{0});
  publisher.add(index, page, ~uint64_t{0}, every_byte, nullptr);
  self.interest |= process::kReleases;
}

void PrivatePolicy::overlay_own_changes(ByteRange range, std::byte* copy) const {
  alignas(store::Change) std::byte change[store::kMaxChangeSize];
  store::ByteMasks masks;
  for (const OpenPage& open : open_pages.all()) {
    const Address address = view_of(open.page);
    if (!range.contains(address)) continue;
    const uint64_t lines = private_pages.diff(view_page(open.page), open_pages.twin(open), masks);
    store::apply_write(store::encode_write(change, open.page, view_page(open.page), lines, masks),
                       *reinterpret_cast<Page*>(copy + (address - range.begin)));
  }
}

}  // namespace nv::commit

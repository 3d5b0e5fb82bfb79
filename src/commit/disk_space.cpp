#include "commit/disk_space.h"

#include <bit>

#include "commit/flusher.h"
#include "commit/segments/extents.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

using store::kDiscardPages;

constexpr size_t kLongestRun = 16;

struct Reservations {
  // A bit for each group of pages. An extent has its own.
  std::array<std::atomic<uint8_t>, store::kFirstExtentPage / kDiscardPages / 8> bits{};
};
NV_SHARED_STATE(Reservations, reservations, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::atomic<uint8_t>& bits_around(size_t group) {
  const PageIndex page = group * kDiscardPages;
  return store::is_in_extent(page) ? extent_holding(page).reserved : reservations.bits[group / 8];
}
uint8_t bit_of(size_t group) { return 1 << group % 8; }
bool is_reserved(size_t group) {
  return (bits_around(group).load(std::memory_order_acquire) & bit_of(group)) != 0;
}

// Groups that are written in sequence are taken in runs that double.
[[gnu::noinline]] void reserve_from(size_t group) {
  const PageIndex first = group * kDiscardPages;
  const size_t area = store::area_of(store::address_of_page(first));
  const size_t room = (store::page_of(used_part(area).end) - first) / kDiscardPages;
  size_t count = 1;
  while (count < std::min({kLongestRun, room, group}) && is_reserved(group - count) &&
         is_reserved(group - count - 1))
    ++count;
  long result = the_store->image().reserve(first, count * kDiscardPages);
  if (result != 0 && std::exchange(count, 1) != 1) result = the_store->image().reserve(first, kDiscardPages);
  if (store::Error error; !the_store->directory().check(result, "extend", store::kAreas[area].file, error))
    return fail_store(error);
  for (size_t each = group; each < group + count; ++each) bits_around(each) |= bit_of(each);
}

uint64_t pages_of(size_t group) {
  return ((uint64_t{1} << kDiscardPages) - 1) << group * kDiscardPages % store::kExtentPages;
}

// In memory, reserving costs by the page and not by the call. So there a segment's scattered pages are taken
// one by one, until a group has a few. Returns whether the page has its room.
[[gnu::noinline]] bool reserve_alone(PageIndex page) {
  constexpr int kMostAlone = 4;
  static_assert(store::kExtentPages == 64);
  if (!store::is_in_extent(page)) return false;
  std::atomic<uint64_t>& pages = extent_holding(page).reserved_pages;
  const uint64_t bit = uint64_t{1} << page % store::kExtentPages;
  if ((pages & bit) != 0) return true;
  const size_t group = page / kDiscardPages;
  if (std::popcount(pages & pages_of(group)) >= kMostAlone || is_reserved(group - 1) ||
      !the_store->directory().is_in_memory() || the_store->image().reserve(page, 1) != 0)
    return false;
  pages |= bit;
  return true;
}

}  // namespace

// Nobody opens a temporary store again.
void reserve_image(PageIndex page) {
  if (!options.temporary && !is_reserved(page / kDiscardPages) && redo_log().error() == 0 &&
      !reserve_alone(page))
    reserve_from(page / kDiscardPages);
}

void forget_reservations() {
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    unreserve_image(store::page_of(used.begin), used.size() / kPageSize);
  }
}

void unreserve_image(PageIndex first, size_t count) {
  for (size_t group = first / kDiscardPages; group < (first + count) / kDiscardPages; ++group) {
    if (is_reserved(group)) bits_around(group) &= ~bit_of(group);
    if (!store::is_in_extent(group * kDiscardPages)) continue;
    std::atomic<uint64_t>& pages = extent_holding(group * kDiscardPages).reserved_pages;
    if (pages != 0) pages &= ~pages_of(group);
  }
}

}  // namespace nv::commit

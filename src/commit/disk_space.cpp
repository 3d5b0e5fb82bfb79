#include "commit/disk_space.h"

#include "commit/keeper.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

using store::kDiscardPages;

constexpr size_t kLongestRun = 16;

// A bit for each group of pages.
constinit std::atomic<uint64_t> reserved[store::kSpaceSize / kPageSize / kDiscardPages / 64] = {};

uint64_t bit_of(size_t group) { return uint64_t{1} << (group % 64); }
bool is_reserved(size_t group) {
  return (reserved[group / 64].load(std::memory_order_acquire) & bit_of(group)) != 0;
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
  for (size_t each = group; each < group + count; ++each) reserved[each / 64] |= bit_of(each);
}

}  // namespace

// Nobody opens a temporary store again.
void reserve_image(PageIndex page) {
  if (!options.temporary && !is_reserved(page / kDiscardPages) && redo_log().error() == 0)
    reserve_from(page / kDiscardPages);
}

void unreserve_image(PageIndex first, size_t count) {
  for (size_t group = first / kDiscardPages; group < (first + count) / kDiscardPages; ++group) {
    if (is_reserved(group)) reserved[group / 64] &= ~bit_of(group);
  }
}

}  // namespace nv::commit

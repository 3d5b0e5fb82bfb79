// Telling what an open region has written, by a digest of the thread's unpublished changes as it starts.
#include "commit/private/private_pages.h"
#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_THREAD_STATE(EarlierWrites, earlier_writes, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

using Known = EarlierWrites::Known;

uint64_t weigh_unpublished() {
  uint64_t weight = 0;
  store::ByteMasks masks;
  for (const OpenPage& open : open_pages.all()) {
    const Page& page = view_page(open.page);
    const uint64_t lines = private_pages.diff(page, open_pages.twin(open), masks);
    weight += EarlierWrites::weigh(open.page, page, lines, masks);
  }
  cover_tracks();
  return weight;
}

// Whether it has taken changes that no record has ended yet.
bool has_unfinished_changes() { return region_log.is_region_open() || publisher.has_changes(); }

}  // namespace

uint64_t EarlierWrites::weigh(PageIndex index, const Page& page, uint64_t lines,
                              const store::ByteMasks& masks) {
  uint64_t weight = 0;
  store::for_each_bit(lines, [&](size_t line) {
    std::array<uint64_t, store::kWordsPerLine + 3> change{};
    store::for_each_word(masks[line], [&](size_t word, uint64_t mask) {
      change[word] = page[line * store::kWordsPerLine + word] & mask;
    });
    std::ranges::copy(std::array<uint64_t, 3>{index, line, masks[line]}, &change[store::kWordsPerLine]);
    weight += store::checksum(std::as_bytes(std::span(change)));
    // The thread's stack may be open to threads that may not see the page.
    explicit_bzero(&change, sizeof change);
  });
  return weight;
}

bool PrivatePolicy::region_started() const {
  held->may_have_written.store(false, std::memory_order_relaxed);
  const bool may_have_any = has_releases();
  earlier_writes.known = may_have_any ? Known::kUnknown : Known::kNothing;
  return may_have_any;
}

Duration PrivatePolicy::look_at_region_start() const {
  earlier_writes.balance = weigh_unpublished();
  earlier_writes.known =
      earlier_writes.balance != 0 || has_unfinished_changes() ? Known::kWrites : Known::kNothing;
  return 0ns;
}

bool PrivatePolicy::is_region_empty() const {
  const uint64_t unpublished = weigh_unpublished();
  if (earlier_writes.known == Known::kWrites) return unpublished == earlier_writes.balance;
  return unpublished == 0 && !has_unfinished_changes();
}

bool PrivatePolicy::may_hold_earlier_writes() const { return earlier_writes.known != Known::kNothing; }

// The region is no longer empty, even if the repair has nothing to write.
void PrivatePolicy::join_abandoned_region(bool is_last_repair) const {
  ReleasePolicy::join_abandoned_region(is_last_repair);
  earlier_writes.forget();
}

}  // namespace nv::commit

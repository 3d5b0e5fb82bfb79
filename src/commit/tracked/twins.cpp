#include "commit/tracked/twins.h"

#include <sys/mman.h>

#include "commit/segments/restrictions.h"
#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr size_t kEntriesOffset = kPolicysOffset + 2 * kGiB;
constexpr size_t kTwinPagesOffset = kEntriesOffset + 2 * kGiB;
constexpr size_t kMostTwins = (kPolicysOffset + kPolicysSize - kTwinPagesOffset) / kPageSize;
constexpr size_t kTwinsPerStep = 1024;
constexpr size_t kMostKeptTwins = 16 * kKiB;
static_assert(kTwinsPerStep * sizeof(Twin) % kPageSize == 0 && kMostTwins * sizeof(Twin) <= 2 * kGiB);

alignas(kPageSize) constexpr Page kZeroTwin{};

struct Twins {
  std::atomic<size_t> in_use;
  TwinNumber last;
  TwinNumber first_free;
};
NV_SHARED_STATE(Twins, twins, /*fork=*/os::kReset, /*resume=*/os::kKept);

// A new process inherits the mappings.
struct MappedTwins {
  size_t count;
  int showings;
};
NV_THREAD_STATE(MappedTwins, mapped_twins, /*fork=*/os::kReset, /*resume=*/os::kKept);

void protect_twins(int protection) {
  os::sys(SYS_mprotect, mapped_parts + kTwinPagesOffset, mapped_twins.count * kPageSize, protection);
}

void map_twins_up_to(TwinNumber number) {
  const size_t have = mapped_twins.count;
  if (number < have) return;
  mapped_twins.count = align_up(number + 1, kTwinsPerStep);
  map_part(kEntriesOffset + have * sizeof(Twin), (mapped_twins.count - have) * sizeof(Twin));
  map_part(kTwinPagesOffset + have * kPageSize, (mapped_twins.count - have) * kPageSize);
  if (has_secrets() && mapped_twins.showings == 0) protect_twins(PROT_NONE);
}

Page& own_page_of(TwinNumber number) { return at<Page>(mapped_parts + kTwinPagesOffset)[number]; }

}  // namespace

TwinsShown::TwinsShown() {
  if (mapped_twins.showings++ == 0 && has_secrets()) protect_twins(PROT_READ | PROT_WRITE);
}

TwinsShown::~TwinsShown() {
  if (--mapped_twins.showings == 0 && has_secrets()) protect_twins(PROT_NONE);
}

size_t count_twins() { return twins.in_use.load(std::memory_order_relaxed); }

// A thread that logs another's writes may have had nothing to do with segments.
TwinNumber twin_of(PageIndex page) {
  if (store::is_in_extent(page)) map_extent_parts();
  return version_of(page).load(std::memory_order_acquire);
}

Twin& twin_entry(TwinNumber number) {
  map_twins_up_to(number);
  return at<Twin>(mapped_parts + kEntriesOffset)[number];
}

const Page& twin_page(TwinNumber number) {
  return twin_entry(number).is_zero ? kZeroTwin : own_page_of(number);
}

TwinNumber take_twin(PageIndex page) {
  if (const TwinNumber number = twin_of(page)) {
    Twin& twin = twin_entry(number);
    ++twin.openers;
    twin.is_joint = true;
    twin.is_disturbed = true;
    return number;
  }
  if (twins.first_free == 0 && twins.last + 1 == kMostTwins) os::fatal("too many pages are open for writing");
  const TwinNumber number = twins.first_free != 0
                                ? std::exchange(twins.first_free, twin_entry(twins.first_free).next_free)
                                : ++twins.last;
  Twin& twin = *std::construct_at(&twin_entry(number));
  twin.openers = 1;
  twin.first_opener.store(self.index, std::memory_order_relaxed);
  const bool is_zero = os::is_zero(&view_page(page), kPageSize);
  twin.is_zero.store(is_zero, std::memory_order_relaxed);
  if (!is_zero) own_page_of(number) = view_page(page);
  version_of(page).store(number, std::memory_order_release);
  twins.in_use.store(twins.in_use + 1, std::memory_order_relaxed);
  return number;
}

void give_twin(PageIndex page) {
  const TwinNumber number = twin_of(page);
  Twin& twin = twin_entry(number);
  if (--twin.openers != 0) return;
  version_of(page).store(0, std::memory_order_release);
  twin.next_free = std::exchange(twins.first_free, number);
  twins.in_use.store(twins.in_use - 1, std::memory_order_relaxed);
  if (has_twins() || twins.last < kMostKeptTwins) return;
  working_file->zero(ByteRange::sized(kTwinPagesOffset, (twins.last + 1) * kPageSize));
  twins.last = 0;
  twins.first_free = 0;
}

void update_twins(std::span<const std::byte> changes) {
  if (!has_twins()) return;
  std::optional<TwinsShown> shown;
  store::for_each_change(changes, [&](const store::Change& change) {
    const TwinNumber number = twin_of(change.page);
    if (number == 0) return;
    if (!shown) shown.emplace();
    Twin& twin = twin_entry(number);
    if (twin.first_opener != self.index) twin.is_disturbed = true;
    if (twin.is_zero) own_page_of(number).fill(0);
    twin.is_zero.store(false, std::memory_order_release);
    store::apply_write(change, own_page_of(number));
  });
}

void share_twin_in_file(const store::Change& change) {
  TwinNumber number = 0;
  check_copying(
      working_file->read_padded(&number, sizeof number, kVersionsOffset + change.page * sizeof number));
  if (number == 0) return;
  const size_t entry_offset = kEntriesOffset + number * sizeof(Twin);
  const size_t page_offset = kTwinPagesOffset + number * kPageSize;
  Twin twin{};
  alignas(store::kLineSize) Page page{};
  check_copying(working_file->read_padded(&twin, sizeof twin, entry_offset));
  if (!twin.is_zero) check_copying(working_file->read_padded(&page, kPageSize, page_offset));
  store::apply_write(change, page);
  twin.is_zero = false;
  twin.is_joint = true;
  twin.is_disturbed = true;
  check_copying(working_file->write_at(&page, kPageSize, page_offset));
  check_copying(working_file->write_at(&twin, sizeof twin, entry_offset));
}

}  // namespace nv::commit

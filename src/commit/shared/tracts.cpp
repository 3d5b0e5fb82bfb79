#include "commit/shared/tracts.h"

#include "commit/segments/restrictions.h"

namespace nv::commit {
namespace {

constexpr size_t kTractPages = kHugePageSize / kPageSize;
constexpr size_t kTractChunks = kHugePageSize / kChunkSize;

constexpr uint8_t kBusy = 1;
constexpr uint8_t kAsked = 2;  // For a huge page. Asking again would mostly fail again.

struct Tracts {
  std::array<std::atomic<uint8_t>, store::kSpaceSize / kHugePageSize> states{};

  void forget() {
    const ByteRange used = used_part(store::kHeapArea);
    for (Address tract = used.begin; tract < used.end; tract += kHugePageSize) of(tract) = 0;
  }
  std::atomic<uint8_t>& of(Address address) { return states[offset_of(address) / kHugePageSize]; }
};
NV_SHARED_STATE(Tracts, tracts, /*fork=*/&Tracts::forget, /*resume=*/os::kKept);

// A restriction may end inside a tract.
bool is_in_tract(Address address) {
  const ByteRange tract = tract_at(address);
  return (tract & used_part(store::kHeapArea)).end == tract.end &&
         used_part(store::kHeapArea).contains(tract.begin) && !has_secrets();
}

bool is_mostly_resident(ByteRange tract) {
  std::array<uint8_t, kTractPages> pages{};
  return os::sys(SYS_mincore, tract.begin, tract.size(), pages.data()) == 0 &&
         static_cast<size_t>(std::ranges::count_if(pages, [](uint8_t page) { return (page & 1) != 0; })) >=
             kTractPages / 2;
}

// All of a huge page is resident, so only its contents can tell whether it was needed.
bool mostly_holds_data(ByteRange tract) {
  size_t found = 0;
  for (size_t chunk = 0; chunk < kTractChunks; ++chunk) {
    Page page;
    peek(ByteRange::sized(tract.begin + chunk * kChunkSize + (7 * chunk + 5) * kPageSize, kPageSize), &page);
    found += os::is_zero(&page, sizeof page) ? 0 : 1;
  }
  return found >= kTractChunks / 2;
}

bool has_been_filled(Address last_written) {
  if (!is_in_tract(last_written) || !is_dirty(last_written)) return false;
  const ByteRange tract = tract_at(last_written);
  return (tracts.of(tract.begin) & kAsked) != 0 ? mostly_holds_data(tract) : is_mostly_resident(tract);
}

bool is_in_busy_tract(Address address) { return is_in_tract(address) && (tracts.of(address) & kBusy) != 0; }

}  // namespace

void note_fault_in_tract(Address address) {
  if (!is_in_tract(address) || tracts.of(address) != 0) return;
  const ByteRange tract = tract_at(address);
  const bool is_next = address < tract.begin + kChunkSize
                           ? has_been_filled(tract.begin - 1)
                           : address >= tract.end - kChunkSize && has_been_filled(tract.end);
  if (is_next && are_huge_pages_worth_asking()) tracts.of(address) |= kBusy;
}

ByteRange with_busy_tracts(ByteRange range) {
  range = whole_chunks(range);
  if (range.empty()) return range;
  return {is_in_busy_tract(range.begin) ? tract_at(range.begin).begin : range.begin,
          is_in_busy_tract(range.end - 1) ? tract_at(range.end - 1).end : range.end};
}

void make_busy_tracts_huge(ByteRange opened) {
  for (Address tract = align_up(opened.begin, kHugePageSize); tract + kHugePageSize <= opened.end;
       tract += kHugePageSize) {
    if (is_in_tract(tract) && tracts.of(tract) == kBusy && are_huge_pages_worth_asking() &&
        (tracts.of(tract).fetch_or(kAsked) & kAsked) == 0)
      make_huge(tract, tract);
  }
}

void make_tracts_huge(ByteRange range) {
  for (Address tract = align_up(range.begin, kHugePageSize); tract + kHugePageSize <= range.end;
       tract += kHugePageSize) {
    if (is_in_tract(tract)) tracts.of(tract) |= kBusy;
  }
  make_busy_tracts_huge(range);
}

// A tract that has lost only a part is not asked for again, or freeing and filling that part would copy the
// rest each time.
void note_tracts_discarded(ByteRange range) {
  for (Address next = range.begin; next < range.end; next += kHugePageSize - next % kHugePageSize) {
    if (is_in_tract(next)) tracts.of(next) &= (tract_at(next) & range).size() == kHugePageSize ? 0 : kAsked;
  }
}

void TractSurvey::add(Address chunk, size_t pages_with_data, bool has_changed) {
  if (tract_at(chunk).begin != tract_) conclude();
  tract_ = tract_at(chunk).begin;
  pages_with_data_ += pages_with_data;
  unchanged_chunks_ += has_changed ? 0 : 1;
}

// A busy tract that is written in one place costs each commit eight chunks.
void TractSurvey::conclude() {
  const bool is_dense = std::exchange(pages_with_data_, 0) >= kTractPages / 2;
  const bool is_quiet = std::exchange(unchanged_chunks_, 0) >= kTractChunks - 2;
  if (!is_in_tract(tract_)) return;
  if (is_quiet) {
    tracts.of(tract_) &= kAsked;
  } else if (is_dense) {
    tracts.of(tract_) |= kBusy;
  }
}

}  // namespace nv::commit

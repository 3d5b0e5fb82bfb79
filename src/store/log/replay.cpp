#include "store/log/replay.h"

#include <sys/mman.h>

#include "os/runs.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t kBatchPages = 4096;
// The log is larger than the caches, so each step asks for what is this many steps ahead.
constexpr size_t kLookAhead = 16;
constexpr size_t kWordsPerWholeLine = 1 + kWordsPerLine;
constexpr size_t kWholeWriteSize = sizeof(Change) + kLinesPerPage * kWordsPerWholeLine * sizeof(uint64_t);

// Faults on small pages would cost more than filling the array does.
template <class T>
void reserve_large(os::Array<T>& array, size_t count) {
  array.reserve(count);
  os::sys(SYS_madvise, array.begin(), array.capacity_in_bytes(), MADV_HUGEPAGE);
}

void prefetch(const void* memory, size_t size) {
  for (size_t offset = 0; offset < size; offset += kLineSize)
    __builtin_prefetch(static_cast<const std::byte*>(memory) + offset);
}

// Calls visit(offset, length) for each run of consecutive pages within an area, until it returns false.
template <class Visit>
bool for_each_run(std::span<const uint64_t> pages, Visit visit) {
  const auto area = [&](size_t i) { return area_of(address_of_page(pages[i])); };
  return os::for_each_joined(
      pages.size(), [&](size_t i) { return pages[i] == pages[i - 1] + 1 && area(i) == area(i - 1); }, visit);
}

}  // namespace

// A record lists only regions that were open when it was written, so their ends come later: going backwards,
// one pass settles everything, cycles included.
Replay::Replay(RecordSpan records)
    : records_(records), counts_(records.size()), first_pending_(records.size()) {
  reserve_large(entries_, records.size());
  for (size_t i = records.size(); i-- > 0;) {
    if (i >= kLookAhead) prefetch(records[i - kLookAhead], 2 * kLineSize);
    const Record& record = *records[i];
    const bool ends = record.kind == RecordKind::kRegionEnd;
    last_position_ = std::max(last_position_, record.position);
    counts_[i] = std::ranges::all_of(record.regions().subspan(ends ? 1 : 0),
                                     [&](RegionId region) { return has_ended(region); });
    if (!counts_[i]) {
      first_pending_ = i;
      first_settled_ = entries_.size();
      continue;
    }
    if (ends) ended_[record.regions()[0]] = true;
    add(record);
  }
}

void Replay::add(const Record& record) {
  const size_t first = entries_.size();
  for_each_change(record.changes(), [&](const Change& change) {
    const bool has_every_word = change.lines == ~uint64_t{0} && change.size == kWholeWriteSize;
    entries_.push_back({&change, change.page, change.kind == ChangeKind::kDiscard, has_every_word});
  });
  std::reverse(entries_.begin() + first, entries_.end());
}

// A counting sort. While it counts, a chain's end is its length.
void Replay::select(size_t first_entry) {
  size_t kept = 0;
  for (const Entry entry : std::span(entries_.begin() + first_entry, entries_.end())) {
    if (entry.is_discard) {
      discarded_.add(entry.page, entry.change->lines);
    } else if (!discarded_.contains(entry.page)) {
      Chain& chain = chains_[entry.page];
      ++chain.end;
      chain.whole_writes += entry.has_every_word ? 1 : 0;
      entries_[kept++] = entry;
    }
  }
  chains_.sorted_keys(pages_);
  for (size_t end = 0; const uint64_t page : pages_) {
    Chain& chain = *chains_.find(page);
    end += chain.end;
    chain.begin = chain.end = end;
  }
  reserve_large(writes_, kept);
  writes_.resize(kept);
  for (const Entry& entry : std::span(entries_.begin(), kept))
    writes_[--chains_.find(entry.page)->begin] = entry.change;
  entries_.release();
}

// Those before it are overwritten in every byte. Only writes with every word are looked at, since their masks
// lie at known places.
size_t Replay::first_needed(const Chain& chain) const {
  ByteMasks written{};
  for (size_t i = chain.end, left = chain.whole_writes; left > 1;) {
    const Change& write = *writes_[--i];
    if (write.lines != ~uint64_t{0} || write.size != kWholeWriteSize) continue;
    --left;
    const auto* words = reinterpret_cast<const uint64_t*>(&write + 1);
    uint64_t in_every_line = ~uint64_t{0};
    for (size_t line = 0; line < kLinesPerPage; ++line) {
      const uint64_t mask = words[line * kWordsPerWholeLine];
      // Then its size is partly padding.
      if (nonzero_bytes(mask) != ~uint64_t{0}) return chain.begin;
      written[line] |= mask;
      in_every_line &= written[line];
    }
    if (in_every_line == ~uint64_t{0}) return i;
  }
  return chain.begin;
}

void Replay::apply_chain(const Chain& chain, Page& page) const {
  for (size_t i = first_needed(chain); i < chain.end; ++i) {
    if (i + kLookAhead < writes_.size()) prefetch(writes_[i + kLookAhead], 2 * kLineSize);
    if (i + 1 < writes_.size() && writes_[i + 1]->size > 2 * kLineSize)
      prefetch(writes_[i + 1], std::min<size_t>(writes_[i + 1]->size, 16 * kLineSize));
    apply_write(*writes_[i], page);
  }
}

void Replay::touched_groups(PageGroups& touched, PageGroups& written) const {
  for (const uint64_t page : pages_) written.add(page, 1);
  touched.add(written);
  touched.add(discarded_);
}

// The new checksums are durable before any page changes. So either the page is untouched, and each byte of
// its checksum is old or new; or the checksum is new, and the page will match it once redone, however it was
// torn.
bool Replay::redo(PageIndex index, Page& page, uint64_t& checksum) const {
  const Chain* chain = chains_.find(index);
  const bool discarded = discarded_.contains(index);
  if (discarded) page.fill(0);
  const uint64_t before = page_checksum(page);
  if (chain != nullptr) apply_chain(*chain, page);
  const uint64_t stored = std::exchange(checksum, chain == nullptr ? before : page_checksum(page));
  return discarded || (nonzero_bytes(stored ^ before) & nonzero_bytes(stored ^ checksum)) == 0;
}

// Each hole costs a request to the disk, and splits the file into extents that are slow to read and to free.
// A gap this short lies in groups whose disk space has been reserved, except perhaps among the extents. The
// gaps never add more than was written.
void Replay::bridge_gaps(const AreaSizes& sizes) {
  os::ScopedArray<uint64_t> bridged;
  for (size_t i = 0; i < pages_.size(); ++i) {
    const uint64_t gap = i == 0 ? pages_[i] : pages_[i - 1] + 1;
    const size_t area = area_of(address_of_page(pages_[i]));
    const size_t length = pages_[i] - gap;
    const bool is_new = address_of_page(gap) >= kAreas[area].range.begin + sizes[area];
    const bool bridges =
        area != kExtentArea && is_new && length < kDiscardPages && bridged.size() + length <= 2 * i;
    for (uint64_t page = bridges ? gap : pages_[i]; page <= pages_[i]; ++page) bridged.push_back(page);
  }
  std::swap<os::Array<uint64_t>>(bridged, pages_);
}

void Replay::extend(AreaSizes& sizes) const {
  for (const uint64_t page : pages_) {
    const Address address = address_of_page(page);
    const size_t area = area_of(address);
    sizes[area] = std::max(sizes[area], address + kPageSize - kAreas[area].range.begin);
  }
}

bool Replay::apply_discards(MirroredImage& image, Error& error) const {
  bool all = true;
  discarded_.for_each_run(
      [&](PageIndex first, size_t count) { all = all && image.discard(first, count, error); });
  return all;
}

bool Replay::apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, MirroredImage& image,
                         Error& error) const {
  os::ScopedArray<uint64_t> sums(indices.size());
  const auto expect = [&](size_t first, size_t count) {
    image.expect(indices[first], count);
    return true;
  };
  const auto prepare = [&](size_t first, size_t count) {
    const std::span run_sums(&sums[first], count);
    return image.read_redone(*this, indices[first], pages.subspan(first, count), run_sums, error) &&
           image.write_sums(indices[first], run_sums, error);
  };
  const auto write = [&](size_t first, size_t count) {
    return image.write(indices[first], pages.subspan(first, count), error);
  };
  for_each_run(indices, expect);
  return for_each_run(indices, prepare) && image.sync_sums(error) && for_each_run(indices, write);
}

bool Replay::apply_to(MirroredImage& image, Error& error) const {
  if (!apply_discards(image, error)) return false;
  os::ScopedArray<Page> pages;
  reserve_large(pages, std::min(pages_.size(), kBatchPages));
  for (size_t first = 0; first < pages_.size(); first += kBatchPages) {
    const size_t count = std::min(pages_.size() - first, kBatchPages);
    if (!apply_batch({&pages_[first], count}, {pages.begin(), count}, image, error)) return false;
  }
  return image.sync(error);
}

}  // namespace nv::store

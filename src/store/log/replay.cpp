#include "store/log/replay.h"

#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t kBatchPages = 4096;

// Calls visit(offset, length) for each run of consecutive pages within an area, until it returns false.
template <class Visit>
bool for_each_run(std::span<const uint64_t> pages, Visit visit) {
  const auto area = [&](size_t i) { return area_of(address_of_page(pages[i])); };
  for (size_t begin = 0, end = 0; begin < pages.size(); begin = end) {
    for (++end; end < pages.size() && pages[end] == pages[end - 1] + 1 && area(end) == area(begin);) ++end;
    if (!visit(begin, end - begin)) return false;
  }
  return true;
}

}  // namespace

// A record lists only regions that were open when it was written, so their ends come later: going backwards,
// one pass settles everything, cycles included.
Replay::Replay(RecordSpan records)
    : records_(records), counts_(records.size()), first_pending_(records.size()) {
  for (size_t i = records.size(); i-- > 0;) {
    const Record& record = *records[i];
    const bool ends = record.kind == RecordKind::kRegionEnd;
    counts_[i] = std::ranges::all_of(record.regions().subspan(ends ? 1 : 0),
                                     [&](RegionId region) { return has_ended(region); });
    if (!counts_[i]) {
      first_pending_ = i;
    } else if (ends) {
      ended_[record.regions()[0]] = true;
    }
  }
}

// Records are added from last to first.
void Replay::add(const Record& record) {
  for_each_change(record.changes(), [&](const Change& change) { scratch_.push_back(&change); });
  while (!scratch_.empty()) {
    const Change& change = *scratch_.pop_back();
    if (change.kind == ChangeKind::kDiscard) {
      discarded_.add(change.page, change.lines);
    } else if (!discarded_.contains(change.page)) {
      size_t& chain = chains_[change.page];
      if (chain == 0) pages_.push_back(change.page);
      links_.push_back({&change, chain});
      chain = links_.size();
    }
  }
}

void Replay::select(size_t count) {
  for (size_t i = count; i-- > 0;) {
    if (counts_[i]) add(*records_[i]);
  }
}

void Replay::touched_groups(PageGroups& touched, PageGroups& written) const {
  for (const PageIndex page : pages_) written.add(page, 1);
  touched.add(written);
  touched.add(discarded_);
}

// The new checksums are durable before any page changes. So either the page is untouched, and each byte of
// its checksum is old or new; or the checksum is new, and the page will match it once redone, however it was
// torn.
bool Replay::redo(PageIndex index, Page& page, uint64_t& checksum) const {
  const size_t* chain = chains_.find(index);
  const bool discarded = discarded_.contains(index);
  if (discarded) page.fill(0);
  const uint64_t before = page_checksum(page);
  for (size_t link = chain == nullptr ? 0 : *chain; link != 0; link = links_[link - 1].next) {
    apply_write(*links_[link - 1].write, page);
  }
  const uint64_t stored = std::exchange(checksum, chain == nullptr ? before : page_checksum(page));
  return discarded || (nonzero_bytes(stored ^ before) & nonzero_bytes(stored ^ checksum)) == 0;
}

void Replay::extend(AreaSizes& sizes) const {
  for (const PageIndex page : pages_) {
    const Address address = address_of_page(page);
    const size_t area = area_of(address);
    sizes[area] = std::max(sizes[area], address + kPageSize - kAreas[area].range.begin);
  }
}

bool Replay::apply_discards(MirroredImage& image, Error& error) const {
  for (const Area& area : kAreas) {
    const PageIndex last = page_of(area.range.end);
    for (PageIndex end = page_of(area.range.begin), first = 0;
         (first = discarded_.find(true, end, last)) != last;) {
      end = discarded_.find(false, first, last);
      if (!image.discard(first, end - first, error)) return false;
    }
  }
  return true;
}

bool Replay::apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, MirroredImage& image,
                         Error& error) const {
  os::ScopedArray<uint64_t> sums(indices.size());
  const auto prepare = [&](size_t first, size_t count) {
    const std::span run_sums(&sums[first], count);
    return image.read_redone(*this, indices[first], pages.subspan(first, count), run_sums, error) &&
           image.write_sums(indices[first], run_sums, error);
  };
  const auto write = [&](size_t first, size_t count) {
    return image.write(indices[first], pages.subspan(first, count), error);
  };
  return for_each_run(indices, prepare) && image.sync_sums(error) && for_each_run(indices, write);
}

bool Replay::apply_to(MirroredImage& image, Error& error) const {
  if (!apply_discards(image, error)) return false;
  os::ScopedArray<uint64_t> indices;
  chains_.sorted_keys(indices);
  const os::ScopedArray<Page> pages(std::min(indices.size(), kBatchPages));
  for (size_t first = 0; first < indices.size(); first += kBatchPages) {
    const size_t count = std::min(indices.size() - first, kBatchPages);
    if (!apply_batch({&indices[first], count}, {pages.begin(), count}, image, error)) return false;
  }
  return image.sync(error);
}

}  // namespace nv::store

#include "store/replay.h"

#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t kBatchPages = 4096;

// Calls visit(offset, length) for each run of consecutive numbers within an area, until it returns false.
template <class Visit>
bool for_each_run(std::span<const uint64_t> numbers, size_t pages_each, Visit visit) {
  const auto area = [&](size_t i) { return area_of(address_of_page(numbers[i] * pages_each)); };
  for (size_t begin = 0, end = 0; begin < numbers.size(); begin = end) {
    for (++end; end < numbers.size() && numbers[end] == numbers[end - 1] + 1 && area(end) == area(begin);)
      ++end;
    if (!visit(begin, end - begin)) return false;
  }
  return true;
}

}  // namespace

// A record lists only regions that were open when it was written, so their ends come later: going backwards,
// one pass settles everything, cycles included.
Replay::Replay(const Records& records)
    : records_(records), counts_(records.size()), first_pending_(records.size()) {
  for (size_t i = records.size(); i-- > 0;) {
    const Record& record = *records[i];
    const bool ends = record.kind == RecordKind::kRegionEnd;
    counts_[i] = std::ranges::all_of(record.regions().subspan(ends ? 1 : 0),
                                     [&](RegionId region) { return ended_.find(region) != nullptr; });
    if (!counts_[i]) {
      first_pending_ = i;
      pending_size_ += record.size();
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
      for (size_t i = 0; i < change.lines; i += kDiscardPages)
        discarded_[(change.page + i) / kDiscardPages] = true;
    } else if (!discards(change.page)) {
      size_t& chain = chains_[change.page];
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

// Their ends are about to leave the log. A region that is still open takes each one's place, so that sizes
// hold.
void Replay::forget_ended_regions(const Record& copy) const {
  const auto has_ended = [&](RegionId region) { return ended_.find(region) != nullptr; };
  const std::span<const RegionId> listed =
      copy.regions().subspan(copy.kind == RecordKind::kRegionEnd ? 1 : 0);
  const RegionId open = *std::ranges::find_if_not(listed, has_ended);
  std::ranges::replace_if(std::span(const_cast<RegionId*>(listed.data()), listed.size()), has_ended, open);
}

void Replay::select_and_hold(os::Array<std::byte>& held) {
  os::HashMap<ByteMasks> overwritten;
  for (size_t i = first_pending_; i < records_.size(); ++i) {
    if (!counts_[i])
      for_each_change(records_[i]->changes(), [&](const Change& change) { overwritten[change.page]; });
  }
  held.resize(pending_size_);
  std::byte* cursor = held.end();
  for (size_t i = records_.size(); i-- > 0;) {
    const Record& record = *records_[i];
    if (counts_[i]) {
      add(record);
      for_each_change(record.changes(), [&](const Change& change) {
        ByteMasks* masks = change.kind == ChangeKind::kWrite ? overwritten.find(change.page) : nullptr;
        if (masks != nullptr) mark_written(change, *masks);
      });
      continue;
    }
    cursor -= record.size();
    std::memcpy(cursor, &record, record.size());
    forget_ended_regions(*reinterpret_cast<const Record*>(cursor));
    for_each_change(reinterpret_cast<const Record*>(cursor)->changes(), [&](const Change& change) {
      if (change.kind != ChangeKind::kWrite) return;
      auto& copy = const_cast<Change&>(change);
      if (discards(change.page)) copy.lines = 0;
      remove_bytes(copy, overwritten[change.page]);
    });
  }
}

void Replay::redo(PageIndex index, Page& page) const {
  if (discards(index)) page.fill(0);
  const size_t* chain = chains_.find(index);
  for (size_t link = chain == nullptr ? 0 : *chain; link != 0; link = links_[link - 1].next) {
    apply_write(*links_[link - 1].write, page);
  }
}

void Replay::extend(AreaSizes& sizes) const {
  for (const Link& link : links_) {
    const Address address = address_of_page(link.write->page);
    const size_t area = area_of(address);
    sizes[area] = std::max(sizes[area], address + kPageSize - kAreas[area].range.begin);
  }
}

bool Replay::apply_discards(Image& image, Error& error) const {
  os::ScopedArray<uint64_t> blocks;
  discarded_.sorted_keys(blocks);
  return for_each_run({blocks.begin(), blocks.size()}, kDiscardPages, [&](size_t first, size_t count) {
    return image.discard(blocks[first] * kDiscardPages, count * kDiscardPages, error);
  });
}

// The new checksums are durable before any page changes. So a page is either untouched and matches its
// checksum, or will match it once redone, however it was torn. Anything else is damage.
bool Replay::apply_batch(std::span<const uint64_t> indices, std::span<Page> pages, Image& image,
                         Error& error) const {
  os::ScopedArray<uint64_t> sums(indices.size());
  const auto prepare = [&](size_t first, size_t count) {
    const std::span run_sums(&sums[first], count);
    if (!image.read(indices[first], pages.subspan(first, count), error) ||
        !image.read_sums(indices[first], run_sums, error)) {
      return false;
    }
    for (size_t i = first; i < first + count; ++i) {
      const bool intact = discards(indices[i]) || page_checksum(pages[i]) == sums[i];
      redo(indices[i], pages[i]);
      const uint64_t stored = std::exchange(sums[i], page_checksum(pages[i]));
      if (!intact && stored != sums[i]) return image.report_damage(indices[i], error);
    }
    return image.write_sums(indices[first], run_sums, error);
  };
  const auto write = [&](size_t first, size_t count) {
    return image.write(indices[first], pages.subspan(first, count), error);
  };
  return for_each_run(indices, 1, prepare) && image.sync_sums(error) && for_each_run(indices, 1, write);
}

bool Replay::apply_to(Image& image, Error& error) const {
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

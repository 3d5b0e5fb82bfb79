#include "store/log/truncation.h"

#include "store/checksum.h"

namespace nv::store {
namespace {

// Works from the last record to the first, and so fills its buffer from the end.
class Condenser {
 public:
  Condenser(const Replay& replay, std::span<std::byte> buffer) : replay_(replay), free_(buffer) {
    masks_.resize(1);
    for (size_t i = replay.first_pending(); i < replay.records().size(); ++i) {
      if (replay.counts(i)) continue;
      for_each_change(replay.records()[i]->changes(),
                      [&](const Change& change) { overwritten_[change.page]; });
    }
  }

  size_t unused() const { return free_.size(); }

  void add_counting(const Record& record) {
    for_each_change(record.changes(), [&](const Change& change) {
      if (change.kind == ChangeKind::kDiscard) return discarded_.add(change.page, change.lines);
      if (uint32_t* masks = overwritten_.find(change.page)) mark_written(change, masks_at(*masks));
    });
  }

  bool add_pending(const Record& record) {
    const std::optional<Awaited> awaited = find_awaited(record);
    if (!awaited) return false;
    for_each_change(record.changes(), [&](const Change& change) { changes_.push_back(&change); });
    while (!changes_.empty()) {
      const Change* kept = what_remains(*changes_.pop_back(), *awaited);
      if (kept != nullptr && !prepend(*kept, *awaited, record.position)) return false;
    }
    return true;
  }

 private:
  // A sorted set of open regions, in `regions_`. Equal sets start at the same place.
  struct Awaited {
    uint32_t first;
    uint32_t count;
  };

  ByteMasks& masks_at(uint32_t& index) {
    if (index == 0) {
      index = static_cast<uint32_t>(masks_.size());
      masks_.push_back({});
    }
    return masks_[index];
  }

  // A region whose end is pending stands for what that end waits for.
  std::optional<Awaited> find_awaited(const Record& record) {
    const bool ends = record.kind == RecordKind::kRegionEnd;
    set_.clear();
    for (const RegionId region : record.regions().subspan(ends ? 1 : 0)) {
      if (replay_.has_ended(region)) continue;
      const Awaited* others = pending_ends_.find(region);
      if (others == nullptr) set_.push_back(region);
      for (size_t i = 0; others != nullptr && i < others->count; ++i)
        set_.push_back(regions_[others->first + i]);
      if (set_.size() > UINT16_MAX) return std::nullopt;
    }
    std::ranges::sort(set_);
    set_.resize(std::unique(set_.begin(), set_.end()) - set_.begin());
    Awaited& known = sets_[checksum(std::as_bytes(std::span(set_.begin(), set_.size()))) >> 1];
    if (known.count == 0) {
      known = {static_cast<uint32_t>(regions_.size()), static_cast<uint32_t>(set_.size())};
      for (const RegionId region : set_) regions_.push_back(region);
    }
    if (set_.empty() || regions_.size() * sizeof(RegionId) > kGiB) return std::nullopt;
    if (ends) pending_ends_[record.regions()[0]] = known;
    return known;
  }

  // Records that wait for the same regions count together, so the later ones overwrite the earlier.
  const Change* what_remains(const Change& change, Awaited awaited) {
    if (change.kind == ChangeKind::kDiscard) return &change;
    if (discarded_.contains(change.page)) return nullptr;
    Page values{};
    ByteMasks kept{};
    apply_write(change, values);
    mark_written(change, kept);
    ByteMasks& by_peers = masks_at(overwritten_by_peers_[uint64_t{awaited.first} << 32 | change.page]);
    const ByteMasks& by_counting = masks_[*overwritten_.find(change.page)];
    uint64_t lines = 0;
    for_each_bit(change.lines, [&](size_t line) {
      kept[line] &= ~(by_peers[line] | by_counting[line]);
      by_peers[line] |= kept[line];
      lines |= static_cast<uint64_t>(kept[line] != 0) << line;
    });
    return lines == 0 ? nullptr : &encode_write(encoded_, change.page, values, lines, kept);
  }

  // Joins the record in front if that waits for the same regions.
  bool prepend(const Change& change, Awaited awaited, Lsn position) {
    const size_t header_size = sizeof(Record) + awaited.count * sizeof(RegionId);
    if (front_size_ != 0 && front_size_ < kLogSegmentSize && front_awaits_ == awaited.first) {
      free_ = {free_.data(), free_.size() + header_size};
    } else {
      front_size_ = 0;
    }
    if (free_.size() < header_size + change.size) return false;
    free_ = free_.first(free_.size() - header_size - change.size);
    front_size_ += change.size;
    front_awaits_ = awaited.first;
    const Record header{
        0, position, {}, front_size_, static_cast<uint16_t>(awaited.count), RecordKind::kChanges, 0};
    std::byte* output = free_.data() + free_.size();
    std::memcpy(output, &header, sizeof header);
    std::memcpy(output + sizeof header, &regions_[awaited.first], header_size - sizeof header);
    std::memcpy(output + header_size, &change, change.size);
    return true;
  }

  const Replay& replay_;
  std::span<std::byte> free_;
  uint32_t front_size_ = 0;
  uint32_t front_awaits_ = 0;

  os::ScopedArray<RegionId> regions_;
  os::HashMap<Awaited> sets_;
  os::HashMap<Awaited> pending_ends_;

  // These give indices into `masks_`, whose first stays empty.
  os::HashMap<uint32_t> overwritten_;
  os::HashMap<uint32_t> overwritten_by_peers_;
  os::ScopedArray<ByteMasks> masks_;
  PageGroups discarded_;

  os::ScopedArray<RegionId> set_;
  os::ScopedArray<const Change*> changes_;
  alignas(Change) std::byte encoded_[kMaxChangeSize] = {};
};

}  // namespace

std::optional<std::span<const std::byte>> condense_pending(const Replay& replay, size_t limit,
                                                           os::Array<std::byte>& buffer) {
  buffer.resize(align_down(limit, sizeof(uint64_t)));
  const std::span all(buffer.begin(), buffer.size());
  Condenser condenser(replay, all);
  for (size_t i = replay.records().size(); i-- > replay.first_pending();) {
    if (replay.counts(i)) {
      condenser.add_counting(*replay.records()[i]);
    } else if (!condenser.add_pending(*replay.records()[i])) {
      return std::nullopt;
    }
  }
  return all.subspan(condenser.unused());
}

}  // namespace nv::store

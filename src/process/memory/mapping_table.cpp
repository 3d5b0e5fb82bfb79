#include "process/memory/mapping_table.h"

#include <cstring>
#include <tuple>

namespace nv::process {
namespace {

bool can_join(const Mapping& low, const Mapping& high, bool even_if_remapped) {
  if (low.range.end != high.range.begin || low.backing != high.backing) return false;
  if (!low.is_mapped()) return true;
  const auto traits = [](const Mapping& each) {
    return std::tie(each.protection, each.copy_on_write, each.has_copies, each.from_file, each.is_stack,
                    each.is_runtimes, each.is_huge, each.is_withheld, each.flags, each.source, each.advice);
  };
  const bool may_remap = even_if_remapped && low.backing == Backing::kMemfd && !low.is_stack;
  return traits(low) == traits(high) && low.offset + low.range.size() == high.offset &&
         (may_remap || low.mapped_at == high.mapped_at);
}

}  // namespace

bool MappingTable::has_room() {
  constexpr size_t kLargestChange = 8;
  if (count_ + kLargestChange > kCapacity && std::exchange(may_shrink_, false)) compact();
  return count_ + kLargestChange <= kCapacity;
}

Entries MappingTable::overlapping(ByteRange range) {
  uint32_t* const end = order_.data() + count_;
  uint32_t* const highest =
      std::partition_point(order_.data(), end, [&](uint32_t i) { return pool_[i].range.begin >= range.end; });
  const uint32_t* const below =
      std::partition_point(highest, end, [&](uint32_t i) { return pool_[i].range.end > range.begin; });
  return {pool_.data(), highest, static_cast<size_t>(below - highest)};
}

Mapping& MappingTable::insert(uint32_t* place) {
  const uint32_t index = used_ == count_ ? used_++ : order_[kCapacity - (used_ - count_)];
  std::memmove(place + 1, place, (order_.data() + count_ - place) * sizeof *place);
  *place = index;
  ++count_;
  may_shrink_ = true;
  return pool_[index];
}

void MappingTable::erase(uint32_t* place, size_t count) {
  uint32_t* const end = order_.data() + count_;
  uint32_t* const free_list = order_.data() + kCapacity - (used_ - count_);
  if (count == 1) {
    const uint32_t index = *place;
    std::memmove(place, place + 1, (end - place - 1) * sizeof *place);
    free_list[-1] = index;
  } else {
    std::rotate(place, place + count, end);
    std::memmove(free_list - count, end - count, count * sizeof *place);
  }
  count_ -= count;
}

void MappingTable::split_at(Address address) {
  const Entries found = overlapping({address, address + 1});
  if (found.empty() || found.front().range.begin == address) return;
  Mapping& low = found.front();
  insert(found.highest_) = low.part({address, low.range.end});
  low.range.end = address;
}

Entries MappingTable::isolate(ByteRange range) {
  split_at(range.begin);
  split_at(range.end);
  return overlapping(range);
}

void MappingTable::put(const Mapping& mapping) {
  const Entries old = isolate(mapping.range);
  (old.empty() ? insert(old.highest_) : old.back()) = mapping;
  if (old.size() > 1) erase(old.highest_ + 1, old.size() - 1);
  tidy(mapping.range);
}

// The entries that remain are swapped to the front, so that the others can be erased at once.
void MappingTable::join(Entries entries, bool even_if_remapped) {
  uint32_t* const order = entries.highest_;
  size_t kept = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Mapping& low = pool_[order[i]];
    if (kept == 0 || !can_join(low, pool_[order[kept - 1]], even_if_remapped)) {
      std::swap(order[kept++], order[i]);
      continue;
    }
    Mapping& joined = pool_[order[kept - 1]];
    joined.range.begin = low.range.begin;
    joined.offset = low.offset;
    joined.mapped_at = std::max(joined.mapped_at, low.mapped_at);
    joined.protected_at = std::max(joined.protected_at, low.protected_at);
    joined.advised_at = std::max(joined.advised_at, low.advised_at);
  }
  if (kept != entries.size()) erase(order + kept, entries.size() - kept);
}

void MappingTable::tidy(ByteRange range) {
  join(overlapping({range.begin - (range.begin != 0 ? 1 : 0), range.end + 1}), false);
}

ByteRange MappingTable::mapped_start_of(ByteRange range) {
  Address end = range.begin;
  for (const Mapping& each : overlapping(range)) {
    if (!each.is_mapped() || each.range.begin > end) break;
    end = each.range.end;
  }
  return {range.begin, std::min(end, range.end)};
}

Mapping MappingTable::first_in(ByteRange range) {
  if (range.empty()) return {};
  for (const Mapping& each : overlapping(range)) {
    if (each.is_mapped()) return each.part(range);
  }
  return {};
}

}  // namespace nv::process

#include "process/memory/mapping_table.h"

#include <cstring>
#include <tuple>

namespace nv::process {
namespace {

bool can_join(const Mapping& low, const Mapping& high) {
  if (low.range.end != high.range.begin || low.backing != high.backing) return false;
  const auto traits = [](const Mapping& each) {
    return std::tie(each.protection, each.copy_on_write, each.from_file, each.is_stack, each.wipe_on_fork,
                    each.drop_on_fork, each.source, each.mapped_at, each.advice);
  };
  return !low.is_mapped() || (traits(low) == traits(high) && low.offset + low.range.size() == high.offset);
}

}  // namespace

std::span<Mapping> MappingTable::overlapping(ByteRange range) {
  const std::span<Mapping> entries = all();
  const auto first =
      std::ranges::partition_point(entries, [&](auto& each) { return each.range.end <= range.begin; });
  return {first, std::partition_point(first, entries.end(),
                                      [&](auto& each) { return each.range.begin < range.end; })};
}

void MappingTable::replace(std::span<Mapping> old, size_t new_count) {
  const Mapping* rest = old.data() + old.size();
  std::memmove(old.data() + new_count, rest, (entries_.data() + count_ - rest) * sizeof(Mapping));
  count_ = count_ - old.size() + new_count;
}

void MappingTable::split_at(Address address) {
  const std::span<Mapping> found = overlapping({address, address + 1});
  if (found.empty() || found[0].range.begin == address) return;
  Mapping high = found[0];
  high.offset += address - high.range.begin;
  high.range.begin = found[0].range.end = address;
  replace(found, 2);
  found.data()[1] = high;
}

std::span<Mapping> MappingTable::isolate(ByteRange range) {
  split_at(range.begin);
  split_at(range.end);
  return overlapping(range);
}

void MappingTable::put(const Mapping& mapping) {
  const std::span<Mapping> old = isolate(mapping.range);
  replace(old, 1);
  *old.data() = mapping;
  tidy(mapping.range);
}

void MappingTable::tidy(ByteRange range) {
  const std::span<Mapping> near = overlapping({range.begin - (range.begin != 0 ? 1 : 0), range.end + 1});
  size_t kept = 0;
  for (const Mapping& each : near) {
    if (kept == 0 || !can_join(near[kept - 1], each)) {
      near[kept++] = each;
      continue;
    }
    Mapping& joined = near[kept - 1];
    joined.range.end = each.range.end;
    joined.mapped_at = std::max(joined.mapped_at, each.mapped_at);
    joined.protected_at = std::max(joined.protected_at, each.protected_at);
  }
  if (kept != near.size()) replace(near, kept);
}

bool MappingTable::covers(ByteRange range) {
  for (const Mapping& each : overlapping(range)) {
    if (!each.is_mapped() || each.range.begin > range.begin) return false;
    range.begin = each.range.end;
  }
  return range.empty();
}

}  // namespace nv::process

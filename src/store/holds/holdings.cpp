// Listing a store's snapshots and readers, with the space that each holds.
#include <fcntl.h>

#include "store/holds/holders.h"
#include "store/holds/snapshots.h"

namespace nv::store {
namespace {

// One that has just been removed is left out.
void add_snapshot(const Directory& directory, const SnapshotFile& name, os::Array<Holding>& all) {
  os::File file;
  SnapshotHeader header{};
  Error error;
  if (!read_header(directory, name, file, header, error)) header.time = 0;
  const auto size = static_cast<uint64_t>(std::max(file.size(), 0L));
  if (error.code != ENOENT) all.push_back({name.name, 0, Duration(header.time), name.epoch, size, size});
}

// `all` is in the order of epochs.
bool count_kept_pages(const KeptFiles& files, const Keeping& keeping, const os::Array<Holding>& all,
                      uint64_t& total, Error& error) {
  return files.for_each_entry(keeping.slots, error, [&](SlotIndex slot, const KeptEntry& entry) {
    if (entry.sum == 0 || entry.last >= keeping.kept_until || !is_sound(entry, slot)) return;
    Holding* begin = std::ranges::lower_bound(all, entry.first, {}, &Holding::epoch);
    Holding* end = std::ranges::upper_bound(all, entry.last, {}, &Holding::epoch);
    if (begin >= end) return;
    for (Holding& holding : std::span(begin, end)) holding.bytes += kPageSize;
    if (end - begin == 1) begin->own_bytes += kPageSize;
    total += kPageSize;
  });
}

}  // namespace

bool list_holdings(const char* path, Holdings& holdings, Error& error) {
  std::array<Directory, 2> mirrors;
  const Directory& directory = mirrors[0];
  KeptFiles files;
  SnapshotFiles snapshots;
  Holders locks;
  if (Pairing pairing; !look_at_pair({path}, mirrors, pairing, error) ||
                       !files.open(directory, O_RDONLY, error) ||
                       !find_snapshots(directory, snapshots, error) || !locks.add_locks(files, error))
    return false;
  const Keeping& keeping = directory.superblock().keeping;
  locks.keep_only(keeping.oldest_reader, kEpochLimit);
  os::ScopedArray<Holding> all;
  for (const SnapshotFile& snapshot : snapshots) add_snapshot(directory, snapshot, all);
  for (const Holding& snapshot : all) holdings.bytes += snapshot.bytes;
  // A reader that is moving on has two locks for a moment.
  for (const Holder& holder : locks.all()) {
    const auto is_listed = [&](const Holding& holding) { return holding.pid == holder.pid; };
    if (!holder.is_durable && std::ranges::none_of(all, is_listed))
      all.push_back({{}, holder.pid, {}, holder.epoch, 0, 0});
  }
  std::ranges::sort(all, {}, [](const Holding& holding) { return std::pair(holding.epoch, holding.time); });
  if (!count_kept_pages(files, keeping, all, holdings.bytes, error)) return false;
  for (const Holding& holding : all)
    (holding.name[0] != '\0' ? holdings.snapshots : holdings.readers).push_back(holding);
  return true;
}

}  // namespace nv::store

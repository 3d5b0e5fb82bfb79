#include "store/replica/mirrored_holds.h"

#include "store/checksum.h"
#include "store/holds/keeper.h"

namespace nv::store {
namespace {

bool scrub_kept_page(Mirrors& mirrors, SlotIndex slot, uint64_t sum, Error& error) {
  std::array<Page, 2> pages;
  std::array<bool, 2> has_it{};
  for (size_t i = 0; i < 2; ++i) {
    has_it[i] = mirrors[i].is_in_step() && mirrors[i].kept.read_page(slot, pages[i], error) &&
                page_checksum(pages[i]) == sum;
  }
  if (has_it[0] == has_it[1]) return true;
  Mirror& lacking = mirrors[has_it[0] ? 1 : 0];
  if (lacking.role == Role::kOut) return true;
  if (lacking.is_in_step()) mirrors.note_repair(lacking, FileId::kKept);
  return lacking.kept.write_pages(slot, {&pages[has_it[0] ? 0 : 1], 1}, error) ||
         mirrors.leave_behind(lacking, error);
}

struct SnapshotCopy {
  SnapshotHeader header{};
  os::ScopedArray<std::byte> changes;

  bool read(const Mirror& mirror, const SnapshotFile& name, Error& error) {
    os::File file;
    if (!mirror.is_in_step() || !read_header(mirror.directory, name, file, header, error)) return false;
    changes.resize(header.changes_size);
    return read_changes(mirror.directory, name, file, header, {changes.begin(), changes.size()}, error);
  }
};

void scrub_snapshot_file(Mirrors& mirrors, const SnapshotFile& name, Error& error) {
  std::array<SnapshotCopy, 2> copies;
  const std::array has_it{copies[0].read(mirrors[0], name, error), copies[1].read(mirrors[1], name, error)};
  Mirror& lacking = mirrors[has_it[0] ? 1 : 0];
  if (has_it[0] == has_it[1] || lacking.role == Role::kOut) return;
  const SnapshotCopy& sound = copies[has_it[0] ? 0 : 1];
  if (lacking.is_in_step()) mirrors.note_repair(lacking, FileId::kNewSnapshot);
  if (!prepare_snapshot(lacking.directory, sound.header, {sound.changes.begin(), sound.changes.size()},
                        error) ||
      !publish_snapshot(lacking.directory, name, error))
    mirrors.leave_behind(lacking, error);
}

}  // namespace

void scrub_slots(Mirrors& mirrors, SlotIndex first, SlotIndex end) {
  Error error;
  Holders holders;
  MergedEntries entries;
  // Holes that are being punched would look like damage.
  KeptLock lock(LockByte::kSlots, true);
  if (!lock_mirrors(mirrors, lock) && mirrors.both_in_step()) return;
  if (!find_holders(mirrors, holders, error) || !entries.read(mirrors, first, end, error)) {
    if (!mirrors.both_in_step()) mirrors.leave_behind(mirrors.other(mirrors.lead()), error);
    return;
  }
  for (SlotIndex slot = first; slot < end; ++slot) {
    const KeptEntry* entry = entries.find(slot);
    if (entry == nullptr) continue;
    mirrors.each(Role::kFilling, error, [&](Mirror& mirror) {
      if (entries.is_on(mirrors.index_of(mirror), slot)) return true;
      if (mirror.is_in_step()) mirrors.note_repair(mirror, FileId::kKeptIndex);
      return mirror.kept.write_entries(slot, {entry, 1}, error);
    });
    if (entry->sum != 0 && !holders.covered_by(*entry).empty())
      scrub_kept_page(mirrors, slot, entry->sum, error);
  }
}

// Nobody else changes the snapshots of a mirror that is filling.
void scrub_snapshot_files(Mirrors& mirrors) {
  Error error;
  SnapshotFiles names;
  KeptLock lock(LockByte::kSnapshots, true);
  if (!lock_mirrors(mirrors, lock) && mirrors.both_in_step()) return;
  for (const Mirror& mirror : mirrors.all()) {
    if (mirror.is_in_step() && !find_snapshots(mirror.directory, names, error) && !mirrors.both_in_step())
      mirrors.leave_behind(mirrors.other(mirror), error);
  }
  for (const SnapshotFile& name : names) {
    if (std::ranges::find(names, name) == &name) scrub_snapshot_file(mirrors, name, error);
  }
}

}  // namespace nv::store

#include "store/holds/keeper.h"

#include "store/checksum.h"
#include "store/holds/keeping_round.h"

namespace nv::store {
namespace {

// Slots that a busy writer would soon use again keep their disk space for this long.
constexpr Duration kQuietTime = 3s;
constexpr Duration kTidyPeriod = 1s;

Superblock without_readers(Superblock superblock) {
  superblock.keeping.oldest_reader = superblock.keeping.epoch;
  return superblock;
}

}  // namespace

// A mirror that is out may still have the lock of one who began a snapshot before it went. Those whose locks
// cannot be seen are given up, and a snapshot that was published before they could know is found afterwards.
bool find_holders(Mirrors& mirrors, Holders& holders, Error& error) {
  bool is_blind = false;
  const auto add = [&](const Mirror& mirror) {
    if (holders.add(mirror.kept, error)) return true;
    is_blind |= error.code == EBUSY;
    return error.code == EBUSY;
  };
  for (const Mirror& mirror : mirrors.all()) {
    if (!mirror.is_in_step()) holders.add_locks(mirror.kept, error);
  }
  if (!mirrors.each(Role::kInStep, error, add)) return false;
  const Keeping& keeping = mirrors.superblock().keeping;
  if (is_blind && keeping.oldest_reader < keeping.epoch &&
      (!mirrors.write_superblock(without_readers(mirrors.superblock()), error) ||
       !mirrors.each(Role::kInStep, error, add)))
    return false;
  holders.keep_only(keeping.oldest_reader, keeping.epoch);
  return true;
}

bool lock_mirrors(Mirrors& mirrors, KeptLock& lock) {
  return std::ranges::all_of(mirrors.all(), [&](const Mirror& mirror) {
    return mirror.role == Role::kOut || lock.add(mirror.kept) != -EAGAIN;
  });
}

bool MergedEntries::read(Mirrors& mirrors, SlotIndex first, SlotIndex end, Error& error) {
  first_ = first;
  bool is_read = false;
  for (const Mirror& mirror : mirrors.all()) {
    os::Array<KeptEntry>& entries = entries_[mirrors.index_of(mirror)];
    entries.resize(end - first);
    if (!mirror.is_in_step() || !mirror.kept.read_entries(first, {entries.begin(), entries.size()}, error))
      entries.clear();
    is_read |= !entries.empty();
  }
  return is_read;
}

// Of two that differ, the earlier is what a lost write has left.
const KeptEntry* MergedEntries::find(SlotIndex slot) const {
  const KeptEntry* found = nullptr;
  for (const os::Array<KeptEntry>& entries : entries_) {
    const KeptEntry* entry = entries.empty() ? nullptr : &entries[slot - first_];
    if (entry == nullptr || (found != nullptr && *found == *entry) || !is_sound(*entry, slot)) continue;
    if (found == nullptr || std::pair(entry->last, found->page) > std::pair(found->last, entry->page))
      found = entry;
  }
  return found;
}

bool MergedEntries::is_on(size_t mirror, SlotIndex slot) const {
  const KeptEntry* found = find(slot);
  return found != nullptr && !entries_[mirror].empty() && entries_[mirror][slot - first_] == *found;
}

bool Keeper::open(Error& error) {
  was_interrupted_ = mirrors_.superblock().keeping.is_under_way();
  SnapshotFiles snapshots;
  if (is_open() && !mirrors_.each(Role::kInStep, error, [&](const Mirror& mirror) {
        return find_snapshots(mirror.directory, snapshots, error);
      }))
    return false;
  had_snapshots_ = !snapshots.empty();
  for (const SnapshotFile& snapshot : snapshots)
    newest_snapshot_ = std::max(newest_snapshot_, snapshot.epoch);
  return true;
}

bool Keeper::has_room_for_image(Error& error) const {
  return std::ranges::all_of(mirrors_.all(), [&](const Mirror& mirror) {
    return !mirror.is_in_step() || mirror.directory.free_space() >= mirror.image.disk_usage() ||
           error.set(ENOSPC, mirror.directory.path(), " cannot be emptied: its snapshots would need up to ",
                     mirror.image.disk_usage(), " bytes more, so free some, or remove them");
  });
}

// A snapshot may be of an epoch whose announcement a power failure has undone. It then has all of that
// truncation's changes itself, and must count as earlier than the next.
void Keeper::begin_epoch(Superblock& next) const {
  upgrade(next);
  Keeping& keeping = next.keeping;
  keeping.kept_until = std::max(keeping.epoch, newest_snapshot_);
  keeping.epoch = keeping.kept_until + 1;
}

bool Keeper::keep(const Replay* replay, Error& error) {
  if (!is_open() || !mirrors_.superblock().keeping.is_under_way()) return true;
  next_look_ = os::now() + kQuietTime;
  tidied_for_ = 0;
  for (bool may_be_torn = std::exchange(was_interrupted_, false);; may_be_torn = true) {
    Holders holders;
    if (!find_holders(mirrors_, holders, error)) return false;
    if (holders.all().empty() && mirrors_.superblock().keeping.slots == 0) return true;
    if (KeepingRound(mirrors_, image_, holders).run(replay, may_be_torn, error)) return true;
    if (std::ranges::all_of(holders.all(), &Holder::is_durable)) break;
    // They must know before their slots are used again.
    if (!mirrors_.write_superblock(without_readers(mirrors_.superblock()), error)) return false;
  }
  was_interrupted_ = true;
  if (error.code == ENOSPC || error.code == EDQUOT)
    error.message.add("; its snapshots need room for what changes, so free some, or remove a snapshot");
  return false;
}

void Keeper::tidy() {
  if (!is_open()) return;
  Error error;
  if (KeptLock lock(LockByte::kSnapshots, true);
      mirrors_.lead().directory.has_file(FileId::kNewSnapshot) && lock_mirrors(mirrors_, lock)) {
    for (const Mirror& mirror : mirrors_.all()) {
      if (mirror.is_in_step()) clear_new_snapshot(mirror.directory, error);
    }
  }
  Superblock next = mirrors_.superblock();
  KeptLock lock(LockByte::kSlots, true);
  Holders holders;
  if (next.keeping.slots != 0) {
    if (!lock_mirrors(mirrors_, lock) || !find_holders(mirrors_, holders, error)) return;
    next = mirrors_.superblock();
    uint64_t found = 1;
    for (const Holder& holder : holders.all())
      found = checksum(std::as_bytes(std::span(&holder.epoch, 1)), found);
    if (std::exchange(tidied_for_, found) == found) return;
    if (holders.all().empty()) next.keeping.slots = 0;
    if (holders.all().empty() && !mirrors_.write_superblock(next, error)) return;
  }
  for (const Mirror& mirror : mirrors_.all()) {
    if (!mirror.is_in_step()) continue;
    mirror.kept.cut(next.keeping.slots);
    if (const auto wanted = punch_unheld(mirror.kept, next.keeping, holders)) mirror.kept.cut_pages(*wanted);
  }
}

void Keeper::tend() {
  if (mirrors_.superblock().keeping.slots == 0 || os::now() < next_look_) return;
  tidy();
  next_look_ = os::now() + kTidyPeriod;
}

}  // namespace nv::store

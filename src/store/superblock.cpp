// The part of Directory that reads and writes the two copies of the superblock.
#include <fcntl.h>

#include "store/checksum.h"
#include "store/directory.h"
#include "store/holds/format.h"

namespace nv::store {

bool is_plausible(const Superblock& superblock) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    const uint64_t size = superblock.area_sizes[area];
    if (size > kAreas[area].range.size() || size % kPageSize != 0) return false;
  }
  const Usage& usage = superblock.usage;
  if (usage.persists > Persists::kHeap || usage.program_count > usage.programs.size()) return false;
  const Keeping& keeping = superblock.keeping;
  if (keeping.epoch >= kEpochLimit || keeping.kept_until > keeping.epoch || keeping.slots > INT32_MAX)
    return false;
  return superblock.base == kBase && superblock.phase <= Phase::kFinishing && superblock.pending_file <= 1 &&
         superblock.lineage.standing <= Standing::kPartial && superblock.anchor <= superblock.head &&
         superblock.head <= superblock.durable &&
         (superblock.head.bytes | superblock.anchor.bytes) % sizeof(uint64_t) == 0;
}

namespace {

// Format 2 lacks the usage and the keeping. Format 1 also lacks the last area's size, and the lineage.
bool is_intact(Superblock& copy) {
  constexpr size_t kSize = sizeof copy.area_sizes[kExtentArea] + sizeof copy.lineage;
  if (copy.magic != kMagic || copy.version == 0 || copy.version > kFormatVersion) return false;
  if (copy.version < 3) {
    copy.usage = {};
    copy.keeping = {};
  }
  if (copy.version != 1) return copy.checksum == checksum_of(copy) && is_plausible(copy);
  const std::span bytes = std::as_writable_bytes(std::span(&copy, 1)).first(offsetof(Superblock, usage));
  const uint64_t expected = checksum(bytes.first(offsetof(Superblock, checksum) - kSize));
  std::shift_right(bytes.begin() + offsetof(Superblock, running) - kSize, bytes.end(), kSize);
  copy.area_sizes[kExtentArea] = 0;
  copy.lineage = {};
  return copy.checksum == expected && is_plausible(copy);
}

}  // namespace

uint64_t checksum_of(const Superblock& superblock) {
  uint64_t seed = superblock.version < 3 ? 0 : checksum(std::as_bytes(std::span(&superblock.usage, 1)));
  if (superblock.keeping != Keeping{})
    seed = checksum(std::as_bytes(std::span(&superblock.keeping, 1)), seed);
  return checksum(std::as_bytes(std::span(&superblock, 1)).first(offsetof(Superblock, checksum)), seed);
}

// Before the upgrade, it changes with each truncation and recovery, as soon as that is announced.
uint64_t origin_of(const Superblock& superblock) {
  if (superblock.keeping.epoch != 0) return superblock.keeping.origin;
  if (superblock.phase == Phase::kFinishing) return superblock.generation + 1;
  return superblock.generation + superblock.durable.bytes * 0x9e3779b97f4a7c15;
}

void upgrade(Superblock& superblock) {
  if (superblock.keeping.epoch == 0) superblock.keeping = {origin_of(superblock), 1, 1, 0, 0};
}

Superblock empty_superblock() {
  Superblock superblock{};
  superblock.magic = kMagic;
  superblock.version = kFormatVersion;
  superblock.base = kBase;
  // Blocks that another store once wrote must never pass for this one's log.
  superblock.generation = unique_number();
  return superblock;
}

bool Directory::create_superblock(const Superblock& superblock, Error& error) {
  os::File created;
  if (!open_file(FileId::kNewSuperblock, false, created, error)) return false;
  if (!superblock_file_.is_open()) {
    superblock_file_ = std::move(created);
  } else if (!check(superblock_file_.redirect_to(created), "create", FileId::kSuperblock, error)) {
    return false;
  }
  if (!write_superblock(superblock, error)) return false;
  if (is_temporary()) return true;
  const long result = rename(name_of(FileId::kNewSuperblock), name_of(FileId::kSuperblock));
  superblock_file_.set_tap(tap_, static_cast<uint8_t>(FileId::kSuperblock));
  return check(result, "create", FileId::kSuperblock, error) && sync(error);
}

bool Directory::put_superblock(const Superblock& superblock, Error& error) {
  return superblock_file_.is_open() && still_has(FileId::kSuperblock, superblock_file_)
             ? write_superblock(superblock, error)
             : create_superblock(superblock, error);
}

bool Directory::mark_partial(Error& error) {
  Superblock partial = superblock_.version == 0 ? empty_superblock() : superblock_;
  const Lineage lineage = std::exchange(partial.lineage, {Standing::kPartial, 0, 0});
  const bool written = put_superblock(partial, error);
  superblock_.lineage = lineage;
  return written;
}

bool Directory::check_whole(Error& error) const {
  return superblock_.lineage.standing != Standing::kPartial ||
         error.set(EINVAL, path_, " is not a store: it was being copied from the other of its pair");
}

bool Directory::stores_its_superblock() const {
  return still_has(FileId::kSuperblock, superblock_file_) &&
         std::ranges::all_of(kSuperblockOffsets, [&](size_t offset) {
           Superblock copy{};
           return superblock_file_.read_padded(&copy, sizeof copy, offset) == 0 &&
                  std::memcmp(&copy, &superblock_, sizeof copy) == 0;
         });
}

bool Directory::read_superblock(Error& error) {
  constexpr FileId kFile = FileId::kSuperblock;
  if (!superblock_file_.is_open()) {
    const long result = open_tapped(kFile, access_ == Access::kRead ? O_RDONLY : O_RDWR, superblock_file_);
    if (!check(result, "open", kFile, error)) return false;
  }
  Superblock copies[2] = {};
  bool intact[2] = {};
  long unread = 0;
  for (size_t i = 0; i < 2; ++i) {
    const long result = superblock_file_.read_padded(&copies[i], sizeof copies[i], kSuperblockOffsets[i]);
    unread = std::min(unread, result);
    intact[i] = result == 0 && is_intact(copies[i]);
  }
  intact_copies_ = std::ranges::count(intact, true);
  if (intact_copies_ != 0) {
    const size_t newest = intact[0] && (!intact[1] || copies[0].sequence >= copies[1].sequence) ? 0 : 1;
    superblock_ = copies[newest];
    copies_agree_ = both_copies_intact() && copies[0].sequence == copies[1].sequence;
    // The next write starts with the copy that may not be sound on the medium: the one that was written last.
    const size_t doubtful = !both_copies_intact() ? 1 - newest
                            : copies_agree_       ? (superblock_.sequence + 1) % 2
                                                  : newest;
    next_sequence_ = superblock_.sequence + 1 + (superblock_.sequence + 1 + doubtful) % 2;
    return true;
  }
  if (!check(unread, "read", kFile, error)) return false;
  for (const Superblock& copy : copies) {
    if (copy.magic != kMagic || copy.version <= kFormatVersion) continue;
    return error.set(ENOTSUP, "the store ", path_, " has the newer format ", copy.version,
                     " in its superblock; this version reads up to format ", kFormatVersion);
  }
  if (copies[0].magic == kMagic || copies[1].magic == kMagic || has_file(FileId::kHeapSums))
    return damaged(kFile, error, "neither copy matches its checksum");
  return error.set(EINVAL, path_, " is not a store: its superblock is some other file");
}

// Odd sequence numbers go to the second copy first. So a write never endangers the only copy known to be
// sound.
bool Directory::write_superblock(const Superblock& superblock, Error& error) {
  if (!check_lock(error)) return false;
  Superblock next = superblock;
  // A store that holds a job goes back to the release that made it, which may know only format 2.
  next.version = next.usage == Usage{} && next.keeping == Keeping{} ? 2 : kFormatVersion;
  next.sequence = next_sequence_;
  next.checksum = checksum_of(next);
  for (const uint64_t turn : {next.sequence, next.sequence + 1}) {
    if (!check(superblock_file_.write_at(&next, sizeof next, kSuperblockOffsets[turn % 2]), "write",
               FileId::kSuperblock, error) ||
        !check(superblock_file_.sync(), "sync", FileId::kSuperblock, error)) {
      next_sequence_ = turn % 2 == next.sequence % 2 ? next.sequence + 2 : next.sequence + 1;
      return false;
    }
  }
  superblock_ = next;
  next_sequence_ = next.sequence + 1;
  return true;
}

}  // namespace nv::store

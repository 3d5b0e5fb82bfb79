#include "store/replica/mirrors.h"

#include "store/checksum.h"

namespace nv::store {

void Sides::put_out(Side& side, const Error& error) {
  side.role = Role::kOut;
  side.directory.assume_superblock(other(side).directory.superblock());
  os::warn(error.message, "; going on with ", other(side).directory.path(), " alone");
}

// A side is out only once the other says so, since nothing may be acknowledged before that.
bool Sides::write_locked(Superblock next, Error& error) {
  for (Side& side : all()) {
    if (!side.is_in_step() || side.directory.write_superblock(next, error)) continue;
    if (!both_in_step()) return false;
    next.lineage.standing = Standing::kAhead;
    if (!other(side).directory.write_superblock(next, error)) return false;
    return put_out(side, error), true;
  }
  if (Side& rest = other(lead()); !rest.is_in_step()) rest.directory.assume_superblock(next);
  return true;
}

bool Sides::check_locks(Error& error) const {
  return std::ranges::all_of(
      all(), [&](const Side& side) { return side.role == Role::kOut || side.directory.check_lock(error); });
}

bool Sides::leave_behind(Side& side, Error& error) {
  if (!has_replica_) return false;
  const os::Locked locked(superblock_lock_);
  if (side.role == Role::kOut) return true;
  if (side.is_in_step()) {
    Superblock next = other(side).directory.superblock();
    next.lineage.standing = Standing::kAhead;
    if (!both_in_step() || !other(side).directory.write_superblock(next, error)) return false;
  }
  return put_out(side, error), true;
}

bool Sides::write_superblock(const Superblock& superblock, Error& error) {
  const os::Locked locked(superblock_lock_);
  Superblock next = superblock;
  Lineage& lineage = next.lineage = lead().directory.superblock().lineage;
  if (both_in_step()) {
    // A write that is tried again gets the same stamp, and a copy of the pair that runs elsewhere another.
    if (salt_ == 0) salt_ = unique_number();
    lineage = {Standing::kPaired, checksum(std::as_bytes(std::span(&lineage.stamp, 1)), salt_) | 1,
               lineage.stamp};
  } else if (lineage.standing == Standing::kPaired) {
    lineage.standing = Standing::kAhead;
    if (!has_replica_)
      os::warn(lead().directory.path(), " is one of a pair, and no replica was named: the other copy is ",
               "out of date until they are opened together");
  }
  return write_locked(next, error);
}

bool Sides::mend_superblocks(Error& error) {
  return each(Role::kInStep, error, [&](Side& side) {
    const os::Locked locked(superblock_lock_);
    if (!side.is_in_step() || side.directory.stores_its_superblock()) return true;
    note_repair(side, FileId::kSuperblock);
    return side.directory.put_superblock(side.directory.superblock(), error);
  });
}

// With no parent, no earlier replica can pass for this one.
bool Sides::admit(Side& side, Error& error) {
  const os::Locked locked(superblock_lock_);
  if (side.role != Role::kJoining) return true;
  Directory& source = other(side).directory;
  Superblock next = source.superblock();
  next.lineage = {Standing::kPaired, unique_number() | 1, 0};
  if (!source.write_superblock(next, error)) return false;
  side.role = Role::kInStep;
  if (side.directory.write_superblock(next, error)) return true;
  next.lineage.standing = Standing::kAhead;
  const bool written = source.write_superblock(next, error);
  return put_out(side, error), written;
}

void Sides::take_over() {
  for (const Duration deadline = os::now() + 10s; !superblock_lock_.try_lock() && os::now() < deadline;)
    os::sleep_for(1ms);
  superblock_lock_.unlock();
}

void Sides::note_repair(Side& side, FileId file, uint64_t count) {
  side.unreported[static_cast<size_t>(file)] += count;
  repairs_ += count;
}

void Sides::note_rebuilt(const Side& side) {
  ++repairs_;
  os::warn("repaired ", side.directory.path(), " from ", other(side).directory.path(),
           ": it was lost or out of date, and has been copied anew");
}

void Sides::report_repairs(bool now) {
  if (!has_replica_ || (!now && os::now() < next_report_.load())) return;
  for (Side& side : all()) {
    os::Text places;
    for (size_t file = 0; file < kFileCount; ++file) {
      if (const uint64_t count = side.unreported[file].exchange(0); count != 0)
        places.add(places.empty() ? "" : ", ", kFileNames[file], " (", count, ")");
    }
    if (places.empty()) continue;
    os::warn("repaired ", side.directory.path(), " from ", other(side).directory.path(), ": ", places);
    next_report_ = os::now() + 1s;
  }
}

}  // namespace nv::store

#include "store/replica/mirrors.h"

#include "store/checksum.h"

namespace nv::store {

void Mirrors::put_out(Mirror& mirror, const Error& error) {
  mirror.role = Role::kOut;
  mirror.directory.assume_superblock(other(mirror).directory.superblock());
  os::warn(error.message, "; going on with ", other(mirror).directory.path(), " alone");
}

// A mirror is out only once the other says so, since nothing may be acknowledged before that.
bool Mirrors::write_locked(Superblock next, Error& error) {
  for (Mirror& mirror : all()) {
    if (!mirror.is_in_step() || mirror.directory.write_superblock(next, error)) continue;
    if (!both_in_step()) return false;
    next.lineage.standing = Standing::kAhead;
    if (!other(mirror).directory.write_superblock(next, error)) return false;
    return put_out(mirror, error), true;
  }
  if (Mirror& rest = other(lead()); !rest.is_in_step()) rest.directory.assume_superblock(next);
  return true;
}

bool Mirrors::check_locks(Error& error) const {
  return std::ranges::all_of(all(), [&](const Mirror& mirror) {
    return mirror.role == Role::kOut || mirror.directory.check_lock(error);
  });
}

bool Mirrors::leave_behind(Mirror& mirror, Error& error) {
  if (!has_replica_) return false;
  const os::Locked locked(superblock_lock_);
  if (mirror.role == Role::kOut) return true;
  if (mirror.is_in_step()) {
    Superblock next = other(mirror).directory.superblock();
    next.lineage.standing = Standing::kAhead;
    if (!both_in_step() || !other(mirror).directory.write_superblock(next, error)) return false;
  }
  return put_out(mirror, error), true;
}

bool Mirrors::write_superblock(const Superblock& superblock, Error& error) {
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

bool Mirrors::mend_superblocks(Error& error) {
  return each(Role::kInStep, error, [&](Mirror& mirror) {
    const os::Locked locked(superblock_lock_);
    if (!mirror.is_in_step() || mirror.directory.stores_its_superblock()) return true;
    note_repair(mirror, FileId::kSuperblock);
    return mirror.directory.put_superblock(mirror.directory.superblock(), error);
  });
}

// With no parent, no earlier replica can pass for this one.
bool Mirrors::admit(Mirror& mirror, Error& error) {
  const os::Locked locked(superblock_lock_);
  if (mirror.role != Role::kJoining) return true;
  Directory& source = other(mirror).directory;
  Superblock next = source.superblock();
  next.lineage = {Standing::kPaired, unique_number() | 1, 0};
  if (!source.write_superblock(next, error)) return false;
  mirror.role = Role::kInStep;
  if (mirror.directory.write_superblock(next, error)) return true;
  next.lineage.standing = Standing::kAhead;
  const bool written = source.write_superblock(next, error);
  return put_out(mirror, error), written;
}

void Mirrors::take_over() {
  for (const Duration deadline = os::now() + 10s; !superblock_lock_.try_lock() && os::now() < deadline;)
    os::sleep_for(1ms);
  superblock_lock_.unlock();
}

void Mirrors::note_repair(Mirror& mirror, FileId file, uint64_t count) {
  mirror.unreported[static_cast<size_t>(file)] += count;
  repairs_ += count;
}

void Mirrors::note_rebuilt(const Mirror& mirror) {
  ++repairs_;
  os::warn("repaired ", mirror.directory.path(), " from ", other(mirror).directory.path(),
           ": it was lost or out of date, and has been copied anew");
}

void Mirrors::report_repairs(bool now) {
  if (!has_replica_ || (!now && os::now() < next_report_.load())) return;
  for (Mirror& mirror : all()) {
    os::Text places;
    for (size_t file = 0; file < kFileCount; ++file) {
      if (const uint64_t count = mirror.unreported[file].exchange(0); count != 0)
        places.add(places.empty() ? "" : ", ",
                   static_cast<FileId>(file) == FileId::kNewSnapshot ? "snapshots" : kFileNames[file], " (",
                   count, ")");
    }
    if (places.empty()) continue;
    os::warn("repaired ", mirror.directory.path(), " from ", other(mirror).directory.path(), ": ", places);
    next_report_ = os::now() + 1s;
  }
}

}  // namespace nv::store

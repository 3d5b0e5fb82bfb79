// The calls that change mappings that exist: mprotect, mremap and madvise.
#include <cstring>

#include "os/memory.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/guard.h"
#include "process/hooks.h"
#include "process/memory/address_space.h"
#include "process/memory/held_files.h"
#include "process/memory/map_calls.h"

namespace nv::process {
namespace {

constexpr int kInstallGuard = 102;

bool is_persistent(ByteRange range) { return zone_in_use && range.overlaps(os::kPersistentZone); }

// Enters memory of a layer above in the table, so that changes to its protection reach every thread.
void adopt(AddressSpaceChange& change, ByteRange range) {
  while (!range.empty() && mappings.has_room()) {
    const std::span<Mapping> known = mappings.overlapping(range);
    const Address gap_end = known.empty() ? range.end : known[0].range.begin;
    const Address next = known.empty() ? range.end : known[0].range.end;
    if (range.begin < gap_end) change.record({{range.begin, gap_end}, Backing::kInherited, kReadWrite});
    range.begin = next;
  }
}

long grow_memfd(AddressSpaceChange& change, const Mapping& old, size_t new_size, Address fixed,
                bool may_move) {
  if (fixed == 0) {
    const long end = map_anonymous(change, old.range.end, new_size - old.range.size(), old.protection,
                                   MAP_FIXED_NOREPLACE | MAP_NORESERVE);
    if (!os::failed(end)) return static_cast<long>(old.range.begin);
    if (!may_move) return -ENOMEM;
  }
  const long place = map_anonymous(change, fixed, new_size, old.protection, fixed != 0 ? MAP_FIXED : 0);
  if (os::failed(place)) return place;
  os::sys(SYS_mprotect, old.range.begin, old.range.size(), old.protection | PROT_READ);
  for (ByteRange data = {0, old.range.begin};
       !(data = memfd->next_data({data.end, old.range.end})).empty();) {
    const long result = memfd->write_at(at(data.begin), data.size(), place + (data.begin - old.range.begin));
    if (os::failed(result)) os::fatal("cannot move a mapping: ", os::Errno{result});
  }
  return place;
}

long remap_file(AddressSpaceChange& change, Mapping mapping, const Call& call) {
  if (mapping.backing != Backing::kFile) {
    os::warn("mremap cannot move or grow the file mapping at ", os::Hex{mapping.range.begin},
             ", whose descriptor is gone; it fails with ENOMEM");
    return -ENOMEM;
  }
  const ByteRange old = mapping.range;
  const long address = call_directly(call);
  if (os::failed(address)) return address;
  if (!old.empty() && (call[3] & MREMAP_DONTUNMAP) == 0) change.record({old});
  mapping.range = ByteRange::sized(address, call[2]).whole_pages();
  change.await_lazy_removals();
  change.record(mapping);
  return address;
}

// Dropping the pages of a private file mapping brings the file's contents back.
long reload(const Mapping& entry) {
  const os::File& file = held_file(entry.source);
  if (!file.is_open()) {
    os::warn("madvise cannot restore the file mapping at ", os::Hex{entry.range.begin},
             ", whose descriptor is gone; it fails with EINVAL");
    return -EINVAL;
  }
  const os::ScopedArray<std::byte> buffer(std::min(entry.range.size(), kMiB));
  for (size_t done = 0; done < entry.range.size(); done += buffer.size()) {
    const size_t size = std::min(buffer.size(), entry.range.size() - done);
    if (file.read_padded(buffer.begin(), size, entry.offset + done) != 0 ||
        memfd->write_at(buffer.begin(), size, entry.range.begin + done) != 0) {
      return -EIO;
    }
  }
  return 0;
}

long advise_entry(Mapping& entry, int advice) {
  switch (advice) {
    case MADV_DONTFORK:
    case MADV_DOFORK: entry.drop_on_fork = advice == MADV_DONTFORK; return 0;
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
      if (entry.backing != Backing::kMemfd || entry.from_file) return -EINVAL;
      entry.wipe_on_fork = advice == MADV_WIPEONFORK;
      return 0;
    default:
      if (entry.backing == Backing::kMemfd) return entry.from_file ? reload(entry) : memfd->zero(entry.range);
      // Dropping a private copy of code would drop its patches.
      return entry.copy_on_write ? 0 : os::sys(SYS_madvise, entry.range.begin, entry.range.size(), advice);
  }
}

}  // namespace

void repeat_protections() {
  const AddressSpaceChange change;
  for (const Mapping& entry : mappings.overlapping(os::kPersistentZone)) {
    if (entry.backing == Backing::kInherited) apply_mapping(entry);
  }
}

ByteRange next_protected(Address from) {
  const AddressSpaceChange change;
  const std::span<Mapping> rest = mappings.overlapping({from, os::kPersistentZone.end});
  const auto found = std::ranges::find(rest, Backing::kInherited, &Mapping::backing);
  return found == rest.end() ? ByteRange{} : found->range;
}

long on_mprotect(Call& call) {
  const int protection = call.integer(2) & ~PROT_GROWSDOWN;
  if (call[0] % kPageSize != 0 || (protection & ~(kReadWrite | PROT_EXEC)) != 0) return -EINVAL;
  if (call.number == SYS_pkey_mprotect && call.integer(3) > 0) return -EINVAL;
  const ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  if (range.empty()) return call[1] == 0 ? 0 : -ENOMEM;
  if (overlaps_vaults(range)) return -EACCES;
  if (is_guarded(range)) return guard->protect(range, protection);
  const bool persistent = is_persistent(range);
  if (persistent && protection != kReadWrite) hooks->give_up_protection(range, "mprotect");
  long result = 0;
  {
    AddressSpaceChange change;
    if (persistent && protection != kReadWrite) adopt(change, range);
    if (!mappings.has_room() || (!persistent && !mappings.covers(range))) return -ENOMEM;
    for (Mapping& entry : mappings.isolate(range)) {
      Mapping wanted = entry;
      wanted.protection = static_cast<uint8_t>(protection);
      wanted.is_stack = entry.is_stack && is_called_by_c_library(call);
      result = os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), wanted.real_protection());
      if (os::failed(result)) break;
      if (entry.protection != protection || entry.is_stack != wanted.is_stack)
        change.record_protection(entry, wanted);
    }
    mappings.tidy(range);
  }
  if (has_deferred_writes && range.size() <= kMiB) move_into_memfd(range);
  return result;
}

long on_mremap(Call& call) {
  const ByteRange old = ByteRange::sized(call[0], call[1]).whole_pages();
  const size_t new_size = align_up(call[2], kPageSize);
  const bool may_move = (call[3] & MREMAP_MAYMOVE) != 0;
  const bool keep_old = (call[3] & MREMAP_DONTUNMAP) != 0;
  const Address fixed = (call[3] & MREMAP_FIXED) != 0 ? call[4] : 0;
  if (call[0] % kPageSize != 0 || new_size == 0 || ((fixed != 0 || keep_old) && !may_move) ||
      (fixed != 0 && ByteRange::sized(fixed, new_size).overlaps(old))) {
    return -EINVAL;
  }
  refuse_in_runtime_zones(old, "mremap");
  if (fixed != 0) refuse_in_runtime_zones(ByteRange::sized(fixed, new_size), "mremap");
  if (has_deferred_writes) move_into_memfd(old);

  AddressSpaceChange change;
  const ByteRange probe{old.begin, std::max(old.end, old.begin + 1)};
  if (!mappings.covers(probe)) return -EFAULT;
  if (new_size < old.size()) {
    const long result = unmap(change, {old.begin + new_size, old.end}, Removal::kStrict);
    if (os::failed(result)) return result;
  }
  if (new_size <= old.size() && fixed == 0 && !keep_old) return call[0];
  Mapping source = mappings.overlapping(probe)[0];
  source.offset += old.begin - source.range.begin;
  source.range = {old.begin, old.begin + std::min(old.size(), new_size)};
  if (source.backing != Backing::kMemfd) return remap_file(change, source, call);
  if (old.empty()) return -EINVAL;

  const long place = grow_memfd(change, source, new_size, fixed, may_move);
  if (os::failed(place) || place == call[0]) return place;
  if (keep_old) {
    memfd->zero(source.range);
  } else {
    unmap(change, source.range, Removal::kStrict);
  }
  return place;
}

long on_madvise(Call& call) {
  const int advice = call.integer(2);
  const ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  // Guard markers would exist in one thread's page tables only. Callers fall back on mprotect.
  if (call[0] % kPageSize != 0 || advice == kInstallGuard) return -EINVAL;
  const bool clears = advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED;
  if (is_guarded(range)) return clears ? guard->clear(range) : 0;
  if (overlaps_vaults(range)) return clears ? -EINVAL : 0;
  if (is_persistent(range)) {
    if (clears) std::memset(at(range.begin), 0, range.size());
    return 0;
  }
  const bool concerns_fork = advice == MADV_DONTFORK || advice == MADV_DOFORK || advice == MADV_WIPEONFORK ||
                             advice == MADV_KEEPONFORK;
  if (!clears && !concerns_fork && advice != MADV_FREE) {
    if (advice == MADV_POPULATE_WRITE) allow_deferred_writes(range);
    return pass(call);
  }
  const AddressSpaceChange change;
  if (!mappings.has_room()) return -EAGAIN;
  long result = mappings.covers(range) ? 0 : -ENOMEM;
  for (Mapping& entry : mappings.isolate(range)) {
    if (const long outcome = entry.is_mapped() ? advise_entry(entry, advice) : 0; outcome != 0)
      result = outcome;
  }
  mappings.tidy(range);
  return result;
}

}  // namespace nv::process

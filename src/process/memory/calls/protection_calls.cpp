// mprotect, and what it has done to the memory of a layer above.
#include "os/memory.h"
#include "process/calls/calls.h"
#include "process/guard.h"
#include "process/memory/address_space.h"
#include "process/memory/advice.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/calls/overcommit.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

constexpr int kSemaphore = 0x8;  // PROT_SEM, which has no effect here.

long protect_entry(AddressSpaceChange& change, Mapping& entry, const Mapping& wanted) {
  if (is_promised(wanted) && !is_promised(entry) && !may_promise(entry.range.size(), entry.flags))
    return -ENOMEM;
  const long result = os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), wanted.real_protection());
  if (os::failed(result) || (entry.protection == wanted.protection && entry.is_stack == wanted.is_stack))
    return result;
  const bool was_hidden = entry.real_protection() == PROT_NONE;
  change.record_protection(entry, wanted);
  if (was_hidden && entry.advice.lock == Advice::kLocked) {
    give_advice(entry);
    change.record_advice(entry, entry.advice);
  }
  return 0;
}

// With PROT_GROWSDOWN, the change reaches to the bottom of the stack. Returns 0 if the address is in none.
Address bottom_of_stack(Address address) {
  const Entries below = mappings.overlapping({0, address + 1});
  Address bottom = 0;
  for (auto entry = below.end(); entry != below.begin() && ((--entry)->flags & MAP_GROWSDOWN) != 0;) {
    if (bottom != 0 ? entry->range.end != bottom : !entry->range.contains(address)) break;
    bottom = entry->range.begin;
  }
  return bottom;
}

}  // namespace

void enter_foreign(AddressSpaceChange& change, ByteRange range, Backing backing) {
  while (!range.empty() && mappings.has_room()) {
    Mapping known = mappings.first_in(range);
    if (known.range.empty()) known.range = {range.end, range.end};
    Mapping gap{{range.begin, known.range.begin}, backing, kReadWrite};
    gap.offset = gap.range.begin;
    if (!gap.range.empty()) change.record(gap);
    if (known.backing == Backing::kForeign && backing != known.backing) {
      known.backing = backing;
      change.record(known);
    }
    range.begin = known.range.end;
  }
}

void repeat_protections() {
  const AddressSpaceChange change;
  for (const Mapping& entry : mappings.overlapping(os::kPersistentZone)) {
    if (entry.backing == Backing::kInherited || entry.backing == Backing::kForeign) apply_mapping(entry);
  }
}

ByteRange next_protected(Address from) {
  const AddressSpaceChange change;
  const Entries rest = mappings.overlapping({from, os::kPersistentZone.end});
  const auto found = std::ranges::find(rest, Backing::kInherited, &Mapping::backing);
  return found == rest.end() ? ByteRange{} : found->range;
}

long on_mprotect(Call& call) {
  const int protection = call.integer(2) & ~(PROT_GROWSDOWN | kSemaphore);
  if (call[0] % kPageSize != 0) return -EINVAL;
  ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  if (range.empty()) return call_directly(call);
  if ((protection & ~(kReadWrite | PROT_EXEC)) != 0) return -EINVAL;
  if (call.number == SYS_pkey_mprotect && call.integer(3) != 0 && call.integer(3) != -1) return -EINVAL;
  if (overlaps_segments(range)) return -EACCES;
  if (Guard* guard = guard_of(range)) return guard->protect(range, protection);
  const bool persistent = is_persistent(range);
  if (persistent && (call[2] & PROT_GROWSDOWN) != 0) return -EINVAL;
  if (persistent && (range & zone_owner->owned_range()).size() != range.size()) return -ENOMEM;
  if (persistent && protection != kReadWrite) zone_owner->give_up_protection(range, "mprotect");
  long result = 0;
  {
    AddressSpaceChange change;
    if (persistent && protection != kReadWrite) enter_foreign(change, range, Backing::kInherited);
    if (!mappings.has_room() || (!persistent && !mappings.covers(range))) return -ENOMEM;
    if ((call[2] & PROT_GROWSDOWN) != 0 && (range.begin = bottom_of_stack(range.begin)) == 0) return -EINVAL;
    if (is_sealed(range)) return -EPERM;
    for (Mapping& entry : mappings.isolate(range)) {
      if (entry.backing == Backing::kForeign) continue;
      Mapping wanted = entry;
      wanted.protection = static_cast<uint8_t>(protection);
      wanted.is_stack = entry.is_stack && is_called_by_c_library(call);
      result = protect_entry(change, entry, wanted);
      if (os::failed(result)) break;
    }
    mappings.tidy(range);
  }
  if (has_deferred_writes && range.size() <= kMiB) move_into_memfd(range);
  return result;
}

}  // namespace nv::process

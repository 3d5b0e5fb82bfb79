// mremap and remap_file_pages.
#include <optional>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/remote_calls.h"
#include "process/memory/advice.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/calls/overcommit.h"
#include "process/memory/files/held_files.h"

namespace nv::process {
namespace {

struct Remapping {
  ByteRange old;  // Without what is cut off.
  size_t new_size;
  std::optional<Address> fixed;
  bool may_move;
  bool keeps_old;

  size_t growth() const { return new_size - old.size(); }
  // An old size of 0 asks for a second mapping of the same pages.
  ByteRange first_page_or_more() const { return {old.begin, std::max(old.end, old.begin + kPageSize)}; }
};

bool is_valid_remapping(const Call& call) {
  const int flags = call.integer(3);
  const size_t old_size = align_up(call[1], kPageSize);
  const size_t new_size = align_up(call[2], kPageSize);
  const bool is_fixed = (flags & MREMAP_FIXED) != 0;
  const bool keeps_old = (flags & MREMAP_DONTUNMAP) != 0;
  if ((flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 || call[0] % kPageSize != 0 ||
      !is_valid_range(0, new_size))
    return false;
  if (!is_fixed && !keeps_old) return true;
  return (flags & MREMAP_MAYMOVE) != 0 && (!keeps_old || old_size == new_size) &&
         (!is_fixed || (is_valid_range(call[4], new_size) &&
                        !ByteRange::sized(call[4], new_size).overlaps(ByteRange::sized(call[0], old_size))));
}

// Whether the kernel would have the range in one mapping.
bool is_one_mapping(ByteRange range) {
  const Entries entries = mappings.overlapping(range);
  const Mapping& first = entries.front();
  return std::ranges::all_of(entries, [&](const Mapping& each) {
    return each.protection == first.protection && each.advice == first.advice &&
           each.from_file == first.from_file && (!each.from_file || each.source == first.source);
  });
}

// What follows the mapping's end, as it would be at `place`.
Mapping extension_of(ByteRange old, Address place, size_t size) {
  Mapping extension = mappings.overlapping(old).back().part(old);
  extension.offset = extension.from_file ? extension.offset + extension.range.size() : place;
  extension.range = ByteRange::sized(place, size);
  return extension;
}

// Puts a part in the memfd at a place that has been reserved, and leaves it zero.
long place_part(AddressSpaceChange& change, Mapping part) {
  if (!mappings.has_room()) return -ENOMEM;
  if (!part.from_file) part.offset = part.range.begin;
  const Advice advice = std::exchange(part.advice, {});
  if (const long result = apply_mapping(part); os::failed(result)) return result;
  part.advice = advice;
  if (part.real_protection() != kReadWrite) change.await_lazy_removals();
  change.record(part);
  return 0;
}

long place_extension(AddressSpaceChange& change, const Mapping& extension) {
  long result = place_part(change, extension);
  if (result == 0 && extension.from_file) result = reload(extension);
  if (result == 0) give_advice(extension);
  return result;
}

void copy_part(const Mapping& part, Address to) {
  const bool is_hidden = (part.real_protection() & PROT_READ) == 0;
  if (is_hidden) os::sys(SYS_mprotect, part.range.begin, part.range.size(), PROT_READ);
  for (ByteRange data = {0, part.range.begin};
       !(data = memfd->next_data({data.end, part.range.end})).empty();) {
    const long result = memfd->write_at(at(data.begin), data.size(), to + (data.begin - part.range.begin));
    if (os::failed(result)) os::fatal("cannot move a mapping: ", os::Errno{result});
  }
  if (is_hidden) os::sys(SYS_mprotect, part.range.begin, part.range.size(), part.real_protection());
}

long reserve_place(Address address, size_t size, int flags) {
  return os::sys(SYS_mmap, address, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1,
                 0);
}

// What stays behind is empty, and no longer locked.
void empty_old_place(AddressSpaceChange& change, ByteRange old) {
  for (Mapping& entry : mappings.isolate(old)) {
    if (entry.backing == Backing::kMemfd) entry.from_file ? reload(entry) : memfd->zero(entry.range);
    if (entry.advice.lock == Advice::kUnlocked) continue;
    Advice unlocked = entry.advice;
    unlocked.lock = Advice::kUnlocked;
    change.record_advice(entry, unlocked);
    replace_advice(entry);
  }
  mappings.tidy(old);
}

long move_in_memfd(AddressSpaceChange& change, const Remapping& wanted) {
  const ByteRange old = wanted.old;
  if (!wanted.fixed && !has_addresses_for(wanted.new_size)) return -ENOMEM;
  const long place = reserve_place(wanted.fixed.value_or(0), wanted.new_size, wanted.fixed ? MAP_FIXED : 0);
  if (os::failed(place)) return place;
  const ByteRange whole = ByteRange::sized(place, wanted.new_size);
  long result = 0;
  for (Mapping part{{0, old.begin}};
       result == 0 && !(part = mappings.first_in({part.range.end, old.end})).range.empty();) {
    Mapping moved = part;
    moved.range = ByteRange::sized(place + (part.range.begin - old.begin), part.range.size());
    result = place_part(change, moved);
    if (result == 0) copy_part(part, moved.range.begin);
  }
  if (result == 0 && wanted.growth() != 0)
    result = place_extension(change, extension_of(old, place + old.size(), wanted.growth()));
  if (result != 0) {
    unmap(change, whole, Removal::kStrict);
    return -ENOMEM;
  }
  if (wanted.keeps_old) {
    empty_old_place(change, old);
  } else {
    unmap(change, old, Removal::kStrict);
  }
  // The old locks are gone by now, so the new ones are within the limit.
  for (const Mapping& entry : mappings.overlapping(whole)) give_advice(entry.part(whole));
  return place;
}

long remap_memfd(AddressSpaceChange& change, const Remapping& wanted) {
  const ByteRange old = wanted.old;
  if (old.empty()) return -EINVAL;
  if (wanted.growth() == 0) return move_in_memfd(change, wanted);
  if (!is_one_mapping(old)) return -EFAULT;
  const Mapping extension = extension_of(old, old.end, wanted.growth());
  if (extension.advice.lock != Advice::kUnlocked && !may_lock(wanted.growth())) return -EAGAIN;
  if (!has_addresses_for(wanted.growth()) ||
      (is_promised(extension) && !may_promise(wanted.growth(), extension.flags)))
    return -ENOMEM;
  if (wanted.fixed || os::failed(reserve_place(old.end, wanted.growth(), MAP_FIXED_NOREPLACE)))
    return wanted.may_move ? move_in_memfd(change, wanted) : -ENOMEM;
  if (place_extension(change, extension) == 0) return static_cast<long>(old.begin);
  unmap(change, extension.range, Removal::kStrict);
  return -ENOMEM;
}

// The kernel does it in this process, and the others map the file anew.
long remap_file(AddressSpaceChange& change, const Remapping& wanted, Call call) {
  const ByteRange old = wanted.first_page_or_more();
  for (Mapping part{{0, old.begin}}; !(part = mappings.first_in({part.range.end, old.end})).range.empty();) {
    if (part.is_ring || part.backing == Backing::kMemfd) return -EFAULT;
    // Attaching a segment has reached every thread.
    if (part.backing == Backing::kSysV && part.mapped_at <= seen_by_everyone()) {
      part.backing = Backing::kInherited;
      mappings.put(part);
    }
    if (!hold_mapped_file(change, part.range.begin)) return -ENOMEM;
  }
  call[1] = static_cast<long>(wanted.old.size());
  const long place = call_directly(call);
  if (os::failed(place)) return place;
  change.await_lazy_removals();
  for (Mapping part{{0, old.begin}}; !(part = mappings.first_in({part.range.end, old.end})).range.empty();) {
    Mapping moved = part;
    moved.range = ByteRange::sized(place + (part.range.begin - old.begin), part.range.size());
    if (part.range.end == old.end) moved.range.end = place + wanted.new_size;
    if (!mappings.has_room()) os::fatal("cannot move a mapping: the program has too many");
    change.record(moved);
  }
  if (wanted.keeps_old) {
    empty_old_place(change, old);
  } else if (!wanted.old.empty() && static_cast<Address>(place) != old.begin) {
    change.record({old});
  }
  return place;
}

bool has_private_pages(const Mapping& entry) {
  return entry.backing == Backing::kMemfd || entry.has_copies || entry.defers_writes();
}

}  // namespace

long on_mremap(Call& call) {
  if (!is_valid_remapping(call)) return -EINVAL;
  const ByteRange old = ByteRange::sized(call[0], align_up(call[1], kPageSize));
  const size_t new_size = align_up(call[2], kPageSize);
  const Remapping wanted{ByteRange::sized(old.begin, std::min(old.size(), new_size)), new_size,
                         (call[3] & MREMAP_FIXED) != 0 ? std::optional<Address>(call[4]) : std::nullopt,
                         (call[3] & MREMAP_MAYMOVE) != 0, (call[3] & MREMAP_DONTUNMAP) != 0};
  const ByteRange source = wanted.first_page_or_more();
  const bool stays = new_size <= old.size() && !wanted.fixed && !wanted.keeps_old;
  if (new_size < old.size() && !is_valid_range(old.begin, old.size())) return -EINVAL;
  if (is_persistent(source) && old.empty()) return -EINVAL;
  if (is_only_reserved(source)) return -EFAULT;
  refuse_in_runtime_zones(source, "mremap");
  if (!any_entry({old.begin, old.begin + 1}, &Mapping::is_mapped)) return -EFAULT;
  refuse_in_runtime_zones(old, "mremap");
  if (wanted.fixed && is_only_reserved(ByteRange::sized(*wanted.fixed, new_size))) return -ENOMEM;
  if (wanted.fixed) refuse_in_runtime_zones(ByteRange::sized(*wanted.fixed, new_size), "mremap");
  if (!stays && any_entry(source, &Mapping::copy_on_write) && any_entry(source, has_private_pages))
    move_all_into_memfd(source);

  AddressSpaceChange change;
  if (!mappings.has_room()) return -ENOMEM;
  if (is_sealed(source) || (wanted.fixed && is_sealed(ByteRange::sized(*wanted.fixed, new_size))))
    return -EPERM;
  if (!stays && !mappings.covers(source)) return -EFAULT;
  if (new_size < old.size()) {
    if (const long result = unmap(change, {wanted.old.end, old.end}, Removal::kStrict); result != 0)
      return result;
  }
  if (stays) return call[0];
  const bool is_in_memfd = std::ranges::all_of(
      mappings.overlapping(source), [](const Mapping& each) { return each.backing == Backing::kMemfd; });
  return is_in_memfd ? remap_memfd(change, wanted) : remap_file(change, wanted, call);
}

long on_remap_file_pages(Call& call) {
  const ByteRange range = ByteRange::sized(align_down(call[0], kPageSize), align_down(call[1], kPageSize));
  const auto is_shared_file = [](const Mapping& entry) {
    return entry.is_mapped() && entry.backing != Backing::kMemfd && !entry.copy_on_write && !entry.is_ring;
  };
  {
    AddressSpaceChange change;
    if (range.empty() || is_persistent(range) || !mappings.has_room() || !mappings.covers(range) ||
        !std::ranges::all_of(mappings.overlapping(range), is_shared_file))
      return -EINVAL;
    if (is_sealed(range)) return -EPERM;
    if (const long result = call_directly(call); result != 0) return result;
    Mapping mapping = mappings.first_in(range);
    mapping.range = range;
    mapping.offset = call[3] * kPageSize;
    if (mapping.backing == Backing::kFile && held_file(mapping.source).is_open()) {
      change.record(mapping);
      return 0;
    }
    change.await_everyone();
  }
  // A handle does not know its offset in the file, so each thread asks the kernel for itself.
  repeat_in_other_threads(call);
  AddressSpaceChange change;
  Mapping mapping = mappings.first_in(range);
  mapping.range = range;
  mapping.backing = Backing::kInherited;
  mapping.source = 0;
  if (mappings.has_room()) change.record(mapping);
  return 0;
}

}  // namespace nv::process

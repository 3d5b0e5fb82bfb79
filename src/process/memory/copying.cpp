// Moving private memory into the memfd.
#include <bit>

#include "os/memory.h"
#include "os/text.h"
#include "os/touched_pages.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/files/file_handles.h"
#include "process/memory/files/held_files.h"
#include "process/observer.h"
#include "process/stores/stores.h"
#include "process/user_memory.h"

namespace nv::process {

NV_SHARED_STATE(std::atomic<bool>, has_deferred_writes, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// Large enough that a program that writes all of a file mapping stops the other threads rarely.
constexpr size_t kDeferredChunk = 2 * kMiB;

// A snapshot stores all that has moved, so a program that has them moves single pages, and more only ahead of
// a run of writes. Each move adds mappings, so the moves grow once there are many.
ByteRange chunks_to_move(ByteRange asked) {
  constexpr size_t kManyEntries = 4096;
  constexpr size_t kEntriesForDoubling = 512;
  const auto rounded = [&](size_t chunk) {
    return ByteRange{align_down(asked.begin, chunk), align_up(asked.end, chunk)};
  };
  if (!observers.any(&Observer::snapshots_process)) return rounded(kDeferredChunk);
  const size_t doublings =
      (std::max(mappings.all().size(), kManyEntries) - kManyEntries) / kEntriesForDoubling;
  const ByteRange least =
      rounded(kPageSize << std::min<size_t>(doublings, std::countr_zero(kDeferredChunk / kPageSize)));
  const auto after_run_at = [](Address address) -> size_t {
    const Entries found = mappings.overlapping({address, address + 1});
    if (found.empty() || !found.front().from_file) return 0;
    return std::min(align_up(found.front().range.size() / 4 * 5, kPageSize), kDeferredChunk);
  };
  return {std::min(least.begin, least.end - std::min(least.end, after_run_at(least.end))),
          std::max(least.end, least.begin + after_run_at(least.begin - 1))};
}

// Pages of a file mapping that lie past the file's end cannot be read.
bool holds_data(Address page) {
  char first = 0;
  return read_user(first, static_cast<long>(page)) && !os::is_zero(at(page), kPageSize);
}

// The first step leaves the pages read-only, so that nobody writes before all have let go of the file's
// pages.
bool copy_chosen(ByteRange range, bool (*is_chosen)(const Mapping&)) {
  AddressSpaceChange change;
  bool found = false;
  for (Address next = range.begin; next < range.end && mappings.has_room();) {
    const Entries rest = mappings.overlapping({next, range.end});
    const auto entry = std::ranges::find_if(rest, is_chosen);
    if (entry == rest.end()) break;
    found = true;
    const ByteRange part = entry->range & range;
    next = part.end;
    if (entry->backing == Backing::kMemfd) {
      change.await_lazy_removals();
      continue;
    }
    hold_mapped_file(change, part.begin);
    Mapping moved = mappings.first_in(part);
    moved.backing = Backing::kMemfd;
    moved.from_file = true;
    moved.has_copies = false;
    memfd->zero(moved.range);
    os::sys(SYS_mprotect, moved.range.begin, moved.range.size(), moved.real_protection() | PROT_READ);
    long result = copy_into_memfd(moved.range, moved.range.begin, false);
    unpatch_copy(moved.range);
    if (!os::failed(result)) result = apply_mapping(moved);
    if (os::failed(result)) os::fatal("cannot copy a private file mapping: ", os::Errno{result});
    change.record(moved, Removal::kStrict, true);
  }
  return found;
}

bool move_chosen(ByteRange range, bool (*is_chosen)(const Mapping&)) {
  if (!copy_chosen(range, is_chosen)) return false;
  AddressSpaceChange change;
  if (!mappings.has_room()) return false;
  for (Mapping& entry : mappings.isolate(range)) {
    if (entry.backing != Backing::kMemfd || !entry.copy_on_write) continue;
    Mapping writable = entry;
    writable.copy_on_write = false;
    os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.protection);
    change.record_protection(entry, writable);
  }
  mappings.tidy(range);
  return true;
}

}  // namespace

long copy_into_memfd(ByteRange range, Address to, bool anonymous) {
  os::TouchedPages touched;
  for (Address begin = range.begin; begin < range.end; begin += kPageSize) {
    if (anonymous) begin = touched.skip_untouched({begin, range.end});
    Address end = begin;
    while (end < range.end && (!anonymous || touched.contains(end)) && holds_data(end)) end += kPageSize;
    if (end == begin) continue;
    const long result = memfd->write_at(at(begin), end - begin, to + (begin - range.begin));
    if (os::failed(result)) return result;
    begin = end;
  }
  return 0;
}

bool move_into_memfd(ByteRange range) {
  return move_chosen(range, [](const Mapping& entry) { return entry.defers_writes(); });
}

void move_all_into_memfd(ByteRange range) {
  move_chosen(range, [](const Mapping& entry) { return entry.copy_on_write && !entry.is_runtimes; });
}

long reload(const Mapping& part) {
  const long original = map_original(part);
  if (os::failed(original)) return original;
  memfd->zero(part.range);
  const long result = copy_into_memfd(ByteRange::sized(original, part.range.size()), part.range.begin, false);
  os::unmap_private(at(original), part.range.size());
  return result;
}

bool allow_deferred_writes(ByteRange range) {
  // Another thread may just have moved the last of them.
  if (!has_deferred_writes) return catch_up_mappings();
  ByteRange wanted;
  {
    const AddressSpaceChange change;
    for (const Mapping& entry : mappings.overlapping(range)) {
      if (!entry.defers_writes()) continue;
      const ByteRange chunks = entry.range & chunks_to_move(range & entry.range);
      wanted = {wanted.empty() ? chunks.begin : wanted.begin, chunks.end};
    }
  }
  if (!wanted.empty()) move_into_memfd(wanted);
  return !wanted.empty();
}

}  // namespace nv::process

#include "process/memory/conversion/sharing.h"

#include <linux/mempolicy.h>
#include <sys/resource.h>

#include "os/files/line_reader.h"
#include "os/files/maps_line.h"
#include "os/memory.h"
#include "os/text.h"
#include "os/touched_pages.h"
#include "process/calls/linux_aio.h"
#include "process/guard.h"
#include "process/memory/advice.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/calls/overcommit.h"
#include "process/memory/conversion/command_line.h"
#include "process/memory/conversion/fork_copy.h"
#include "process/memory/files/held_files.h"
#include "process/memory/uninherited.h"
#include "process/observer.h"
#include "process/zone_owner.h"

extern "C" [[gnu::visibility("hidden")]] const char nv_per_thread_begin[], nv_per_thread_end[];
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _end[];  // NOLINT: the linker's names

namespace nv::process {
namespace {

struct Found {
  Mapping mapping;
  bool anonymous;
  bool touched;
  bool is_stack;  // A part of the main thread's.
  bool grows_down = false;
};

Found describe(const os::MapsLine& line) {
  const bool kernels_own = line.inode == 0 && line.path.starts_with("[v");
  const bool has_file = line.inode != 0 && !line.path.starts_with("/anon_hugepage");
  const bool anonymous = !line.is_shared && !has_file && !kernels_own;
  const bool moves = anonymous || (!line.is_shared && (line.protection & PROT_WRITE) != 0);
  Mapping mapping{line.range, moves ? Backing::kMemfd : Backing::kInherited,
                  static_cast<uint8_t>(line.protection)};
  mapping.from_file = moves && has_file;
  mapping.copy_on_write = !line.is_shared && !moves;
  return {mapping, anonymous, false, line.path == "[stack]" || is_in_main_stack(line.range.begin)};
}

void find_mappings(os::Array<Found>& found) {
  os::LineReader reader("/proc/self/smaps");
  if (!reader.is_open()) os::fatal("cannot start threads without /proc: /proc/self/smaps is unreadable");
  while (const std::optional<std::string_view> line = reader.next()) {
    const size_t space = line->find(' ');
    if (space == 0 || space == std::string_view::npos) continue;
    if ((*line)[space - 1] != ':') {
      const os::MapsLine parsed = os::MapsLine::parse(*line);
      found.push_back(describe(parsed));
      if (parsed.path.starts_with("/[aio]")) note_earlier_aio_ring(parsed.range);
    } else if (line->starts_with("Anonymous:") || line->starts_with("Swap:") ||
               line->starts_with("Private_Hugetlb:") || line->starts_with("Shared_Hugetlb:")) {
      found.back().touched |= !line->ends_with(" 0 kB");
    } else if (line->starts_with("VmFlags:")) {
      found.back().mapping.advice = parse_advice(*line);
      if (line->find(" nr") != std::string_view::npos) found.back().mapping.flags |= MAP_NORESERVE;
      found.back().grows_down = line->find(" gd") != std::string_view::npos;
    }
  }
}

// Locking or advising a buffer on the stack splits it, as does a fork, and the kernel names only one part.
ByteRange mark_main_stack(os::Array<Found>& all) {
  Found* lowest =
      std::ranges::find_if(all, [](const Found& each) { return each.is_stack && each.grows_down; });
  for (Found& each : all) each.is_stack = false;
  if (lowest == all.end()) return {};
  const auto are_joined = [](const Found& lower, const Found& upper) {
    return lower.grows_down && upper.grows_down && lower.mapping.range.end == upper.mapping.range.begin;
  };
  Found* highest = lowest;
  while (lowest != all.begin() && are_joined(lowest[-1], *lowest)) --lowest;
  while (highest + 1 != all.end() && are_joined(*highest, highest[1])) ++highest;
  for (Found* part = lowest; part <= highest; ++part) part->is_stack = true;
  return {lowest->mapping.range.begin, highest->mapping.range.end};
}

ByteRange own_library() { return ByteRange{address_of(__ehdr_start), address_of(_end)}.whole_pages(); }

// The pages that are copied must land where the policy says.
void carry_policy(Mapping& mapping) {
  int policy = MPOL_DEFAULT;
  std::array<uint64_t, 16> nodes{};
  os::sys(SYS_get_mempolicy, &policy, nodes.data(), 8 * sizeof nodes, mapping.range.end - 1, MPOL_F_ADDR);
  if (policy == MPOL_DEFAULT) return;
  mapping.advice.policy = static_cast<uint16_t>(policy);
  mapping.advice.nodes = nodes[0];
  const size_t size = mapping.range.size();
  const long window = memfd->map(0, size, PROT_NONE, MAP_SHARED, mapping.range.begin);
  if (os::failed(window)) return;
  os::sys(SYS_mbind, window, size, policy, nodes.data(), 8 * sizeof nodes, 0);
  os::sys(SYS_munmap, window, size);
}

// Decides how a mapping is to be shared.
Mapping plan_sharing(const Found& found, ByteRange range) {
  Mapping mapping = found.mapping;
  mapping.range = range;
  mapping.offset = range.begin;
  mapping.has_copies = mapping.copy_on_write && found.touched;
  mapping.flags |= found.is_stack ? MAP_GROWSDOWN : 0;
  mapping.is_runtimes = (own_library().contains(range.begin) && (mapping.protection & PROT_EXEC) == 0) ||
                        os::kPersistentZone.contains(range.begin);
  if (mapping.advice.is_sealed && mapping.backing == Backing::kMemfd) {
    if ((mapping.protection & PROT_WRITE) != 0)
      os::fatal("cannot start threads: the program has sealed writable memory at ", os::Hex{range.begin});
    // Nothing can change it.
    mapping.backing = Backing::kInherited;
  } else if (mapping.has_copies && observers.any(&Observer::snapshots_process)) {
    // What the loader has relocated and then protected must be saved with the rest.
    mapping.backing = Backing::kMemfd;
    mapping.from_file = true;
    mapping.copy_on_write = mapping.has_copies = false;
  } else if (mapping.from_file && !found.touched && range.size() > kMiB) {
    // A large file mapping is copied when it is written, unless it has been written already.
    mapping.backing = Backing::kInherited;
    mapping.copy_on_write = true;
    mapping.from_file = false;
  }
  // This keeps the table from joining it to its neighbour, which may be another file.
  if (mapping.backing == Backing::kInherited) mapping.offset = 0;
  return mapping;
}

void share(const Found& found, ByteRange range, Address begin) {
  if (range.empty()) return;
  Mapping mapping = plan_sharing(found, {begin, range.end});
  has_seals |= mapping.advice.is_sealed;
  // A new thread is a fork to the kernel.
  if (mapping.advice.drop_on_fork) pass_to_new_threads(range);
  if (mapping.from_file && !mapping.is_runtimes) hold_first_mapping(mapping);
  if (mapping.backing == Backing::kMemfd) carry_policy(mapping);
  // The table is itself among what moves, so it must not change between the copy and the mmap.
  count_entry(mapping);
  mappings.put(mapping);
  if (mapping.backing != Backing::kMemfd) {
    if (mapping.defers_writes()) os::sys(SYS_mprotect, range.begin, range.size(), mapping.real_protection());
    return;
  }
  long result = 0;
  if (found.touched || !found.anonymous) {
    if ((mapping.protection & PROT_READ) == 0) os::sys(SYS_mprotect, range.begin, range.size(), PROT_READ);
    result = copy_into_memfd(range, range.begin, found.anonymous);
  }
  if (!os::failed(result)) result = apply_mapping(mapping);
  if (os::failed(result)) os::fatal("cannot share memory with threads (see ulimit -v): ", os::Errno{result});
}

// A snapshot stores all that moves. So for one, long runs that have not been written stay the file's.
bool has_runs_to_spare(const Found& found) {
  return !found.anonymous && found.touched && found.mapping.range.size() > kMiB &&
         (found.mapping.from_file || found.mapping.copy_on_write) &&
         !found.mapping.range.overlaps(own_library()) && observers.any(&Observer::snapshots_process);
}

void share_written_runs(const Found& found) {
  const ByteRange range = found.mapping.range;
  Found unwritten = found;
  unwritten.touched = false;
  os::TouchedPages pages;
  Address done = range.begin;
  for (ByteRange run{range.begin, range.begin}; run.begin < range.end; run.begin = run.end += kPageSize) {
    while (run.end < range.end && !pages.is_copy(run.end)) run.end += kPageSize;
    if (run.size() <= kMiB) continue;
    share(found, {done, run.begin}, done);
    share(unwritten, run, run.begin);
    done = run.end;
  }
  share(found, {done, range.end}, done);
}

// The layer above will map it anew, and then have the protection and the advice repeated.
void note_foreign(Mapping mapping) {
  const bool is_protected = mapping.protection != kReadWrite;
  if (!is_protected && mapping.advice == Advice{}) return;
  if (mapping.advice != Advice{}) note_advised_heap();
  os::sys(SYS_munlock, mapping.range.begin, mapping.range.size());
  mapping.backing = is_protected ? Backing::kInherited : Backing::kForeign;
  mapping.offset = mapping.range.begin;
  mappings.put(mapping);
}

}  // namespace

ByteRange per_thread_globals() { return {address_of(nv_per_thread_begin), address_of(nv_per_thread_end)}; }

void share_memory() {
  rlimit file_size{};
  os::sys(SYS_getrlimit, RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur < kAddressSpaceSize) {
    os::fatal("cannot start threads under a file size limit (ulimit -f): their memory is one sparse file");
  }
  if (const long result = memfd->create_in_memory("nvthreads", kAddressSpaceSize); os::failed(result)) {
    os::fatal("cannot create the threads' memory (memfd_create): ", os::Errno{result});
  }
  keep_command_line_visible();
  note_program_break();
  os::ScopedArray<Found> all;
  find_mappings(all);
  const ByteRange stack = mark_main_stack(all);
  adopt_future_lock();
  read_overcommit_rule();

  const ByteRange per_thread = per_thread_globals();
  Address previous_end = 0;
  for (const Found& found : all) {
    const ByteRange range = found.mapping.range;
    if (os::kPrivateZone.contains(range.begin) || range.end > kAddressSpaceSize || is_guarded(range))
      continue;
    if (zone_owner->owned_range().contains(range.begin)) {
      note_foreign(found.mapping);
      continue;
    }
    if (range.overlaps(per_thread)) {
      share(found, {range.begin, per_thread.begin}, range.begin);
      share(found, {per_thread.end, range.end}, per_thread.end);
    } else if (range.contains(own_library().end - 1)) {
      // The kernel may have merged the library's zeroed data with the program's memory.
      share(found, {range.begin, own_library().end}, range.begin);
      share(found, {own_library().end, range.end}, own_library().end);
    } else if (has_runs_to_spare(found)) {
      share_written_runs(found);
    } else {
      share(
          found, range,
          range.begin == stack.begin && found.is_stack ? adopt_main_stack(stack, previous_end) : range.begin);
    }
    previous_end = range.end;
  }
  ForkCopy::reopen_tails();
  // Taking over MCL_FUTURE has ended every lock.
  if (future_lock == Advice::kUnlocked) return;
  for (const Mapping& entry : mappings.all()) {
    if (entry.backing == Backing::kInherited && !os::kPersistentZone.contains(entry.range.begin))
      give_advice(entry);
  }
}

void exclude_holes_from_core() {
  for (const Mapping& entry : mappings.all()) {
    if (entry.backing != Backing::kMemfd) continue;
    for (Address next = entry.range.begin; next < entry.range.end;) {
      ByteRange data = memfd->next_data({next, entry.range.end});
      if (data.empty()) data = {entry.range.end, entry.range.end};
      if (data.begin - next >= 64 * kKiB) os::sys(SYS_madvise, next, data.begin - next, MADV_DONTDUMP);
      next = data.end;
    }
  }
}

}  // namespace nv::process

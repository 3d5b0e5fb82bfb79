#include "process/memory/sharing.h"

#include <sys/resource.h>

#include "os/line_reader.h"
#include "os/maps_line.h"
#include "os/memory.h"
#include "os/text.h"
#include "process/guard.h"
#include "process/hooks.h"
#include "process/life/pause.h"
#include "process/memory/address_space.h"
#include "process/memory/command_line.h"
#include "process/memory/map_calls.h"

extern "C" [[gnu::visibility("hidden")]] const char nv_per_thread_begin[], nv_per_thread_end[];

namespace nv::process {
namespace {

constexpr size_t kAddressSpaceSize = size_t{1} << 47;
constexpr size_t kLargestMainStack = kGiB;
constexpr size_t kStackGuard = kMiB;

struct Found {
  Mapping mapping;
  bool anonymous;
  bool touched;
  bool is_stack;
};

Found describe(const os::MapsLine& line) {
  const bool kernels_own = !line.has_inode && line.path.starts_with("[v");
  const bool anonymous = !line.is_shared && !line.has_inode && !kernels_own;
  const bool moves = anonymous || (!line.is_shared && (line.protection & PROT_WRITE) != 0);
  Mapping mapping{line.range, moves ? Backing::kMemfd : Backing::kInherited,
                  static_cast<uint8_t>(line.protection)};
  mapping.from_file = moves && line.has_inode;
  mapping.copy_on_write = !line.is_shared && !moves;
  return {mapping, anonymous, false, line.path == "[stack]"};
}

void find_mappings(os::Array<Found>& found) {
  os::LineReader reader("/proc/self/smaps");
  if (!reader.is_open()) os::fatal("cannot start threads without /proc: /proc/self/smaps is unreadable");
  while (const std::optional<std::string_view> line = reader.next()) {
    const size_t space = line->find(' ');
    if (space == 0 || space == std::string_view::npos) continue;
    if ((*line)[space - 1] != ':') {
      found.push_back(describe(os::MapsLine::parse(*line)));
    } else if (line->starts_with("Anonymous:") || line->starts_with("Swap:")) {
      found.back().touched |= !line->ends_with(" 0 kB");
    } else if (line->starts_with("VmFlags:")) {
      found.back().mapping.wipe_on_fork = line->find(" wf") != std::string_view::npos;
      found.back().mapping.drop_on_fork = line->find(" dc") != std::string_view::npos;
    }
  }
}

// A stack in the memfd cannot grow, so it gets at once all that it may have.
Address stack_bottom(ByteRange stack, Address previous_end) {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_STACK, &limit);
  const Address lowest =
      stack.end - align_down(std::min<size_t>(limit.rlim_cur, kLargestMainStack), kPageSize);
  return std::min(stack.begin, std::max(lowest, previous_end + kStackGuard));
}

void share(const Found& found, ByteRange range, Address begin) {
  if (range.empty()) return;
  Mapping mapping = found.mapping;
  mapping.range = {begin, range.end};
  mapping.offset = begin;
  // What the loader has relocated and then protected must be saved with the rest.
  if (saver != nullptr && mapping.copy_on_write && found.touched) {
    mapping.backing = Backing::kMemfd;
    mapping.from_file = true;
    mapping.copy_on_write = false;
  }
  // A large file mapping is copied when it is written, unless it has been written already.
  if (mapping.from_file && !found.touched && range.size() > kMiB) {
    mapping.backing = Backing::kInherited;
    mapping.copy_on_write = has_deferred_writes = true;
    mapping.from_file = false;
    apply_mapping(mapping);
  }
  // The table is itself among what moves, so it must not change between the copy and the mmap.
  mappings.put(mapping);
  if (mapping.backing != Backing::kMemfd) return;
  long result = 0;
  if (found.touched || !found.anonymous) {
    if ((mapping.protection & PROT_READ) == 0) os::sys(SYS_mprotect, range.begin, range.size(), PROT_READ);
    result = copy_into_memfd(range, range.begin, found.anonymous);
  }
  if (!os::failed(result)) result = apply_mapping(mapping);
  if (os::failed(result)) os::fatal("cannot share memory with threads (see ulimit -v): ", os::Errno{result});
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

  const ByteRange per_thread = per_thread_globals();
  Address previous_end = 0;
  for (const Found& found : all) {
    const ByteRange range = found.mapping.range;
    if (os::kPrivateZone.contains(range.begin) || range.end > kAddressSpaceSize || is_guarded(range))
      continue;
    if (hooks->owned_range().contains(range.begin)) {
      const uint8_t protection = found.mapping.protection;
      if (protection != (PROT_READ | PROT_WRITE)) mappings.put({range, Backing::kInherited, protection});
      continue;
    }
    if (range.overlaps(per_thread)) {
      share(found, {range.begin, per_thread.begin}, range.begin);
      share(found, {per_thread.end, range.end}, per_thread.end);
    } else {
      share(found, range, found.is_stack ? stack_bottom(range, previous_end) : range.begin);
    }
    previous_end = range.end;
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

#include "features/files/sharing/direct.h"

#include "features/files/files.h"
#include "features/files/managed_files.h"
#include "os/immortal.h"
#include "process/safepoint.h"

namespace nv::files {
namespace {

// A parent that starts workers forks the second within this time of the first.
constexpr Duration kTimeToForkSibling = 100ms;

// With the time, since a pid is used again. No file has such a device.
struct Process {
  uint64_t pid = 0;
  Duration born{};

  Inode as_key() const { return {~pid, static_cast<uint64_t>(born.count())}; }
};

struct Family {
  Process own;
  Process parent;  // Empty unless this is a forked child.
  long first_session = 0;
  os::File place_among_siblings;
  os::File has_told;
  bool has_seen_sibling = false;
};

// One of the mappings of each file has the share.
struct Mapping {
  Inode inode;
  ByteRange range;
  os::File share;
};

struct DirectMappings {
  std::array<Mapping, 4096> table;
  std::atomic<size_t> used;
};

void leave_parents_claims();
void leave_parents_shares();
NV_SHARED_STATE(os::Immortal<Family>, family, /*fork=*/leave_parents_claims, /*resume=*/os::kKept);
NV_SHARED_STATE(os::Immortal<DirectMappings>, direct, /*fork=*/leave_parents_shares, /*resume=*/os::kKept);

std::span<Mapping> mappings() { return std::span(direct->table).first(direct->used); }

void leave_parents_claims() {
  if (family->own.pid == 0) return;
  family->parent = family->own;
  start_family();
  family->first_session = os::sys(SYS_getsid, 0);
  family->has_seen_sibling = false;
  family->place_among_siblings.forget();
  family->has_told.forget();
}

void leave_parents_shares() {
  for (Mapping& each : mappings()) each.share.forget();
}

Mapping* find_other(const Mapping& mapping) {
  for (Mapping& each : mappings()) {
    if (&each != &mapping && !each.range.empty() && each.inode == mapping.inode) return &each;
  }
  return nullptr;
}

Mapping* add(Inode inode, ByteRange range) {
  Mapping* added =
      std::ranges::find_if(direct->table, [](const Mapping& each) { return each.range.empty(); });
  if (added == direct->table.end()) return nullptr;
  added->inode = inode;
  added->range = range;
  direct->used = std::max<size_t>(direct->used, 1 + added - direct->table.begin());
  if (find_other(*added) == nullptr) share_claim(inode, added->share);
  return added;
}

void remove(Mapping& mapping) {
  if (Mapping* other = find_other(mapping); other != nullptr && mapping.share.is_open())
    other->share = std::move(mapping.share);
  mapping = {};
}

// A mapping that loses only its middle keeps its range.
void cut_out(ByteRange range) {
  for (Mapping& each : mappings()) {
    if (each.range.empty() || !each.range.overlaps(range)) continue;
    if (range.begin <= each.range.begin && range.end >= each.range.end) {
      remove(each);
    } else if (range.begin <= each.range.begin) {
      each.range.begin = range.end;
    } else if (range.end >= each.range.end) {
      each.range.end = range.begin;
    }
  }
}

bool has_holder(Inode inode) {
  const process::Blocked blocked;
  os::File socket;
  return !claim(inode, socket, std::max(settings().wait, kLongestProbe));
}

// Once for a parent and all its workers.
void tell_once(const os::Text& path) {
  const Process& head = family->parent.pid != 0 ? family->parent : family->own;
  if (family->has_told.is_open() || !claim(head.as_key(), family->has_told, 0ns)) return;
  os::warn(path, " is not failure-atomic while forked workers map it each for itself. To keep it so, map it ",
           "in their parent first (NVTHREADS_FILES)");
}

}  // namespace

void start_family() { family->own = {static_cast<uint64_t>(os::sys(SYS_getpid)), os::now()}; }

void join_family() {
  if (family->parent.pid == 0) return;
  const FilesGuard guard;
  share_claim(family->parent.as_key(), family->place_among_siblings);
  for (Mapping& each : mappings()) {
    const auto has_share = [&](const Mapping& other) {
      return other.inode == each.inode && other.share.is_open();
    };
    if (!each.range.empty() && std::ranges::none_of(mappings(), has_share))
      share_claim(each.inode, each.share);
  }
}

pid_t forking_parent() { return static_cast<pid_t>(family->parent.pid); }

bool is_one_of_workers() {
  if (family->parent.pid == 0 || os::sys(SYS_getsid, 0) != family->first_session) return false;
  if (const Duration left = family->own.born + kTimeToForkSibling - os::now(); left > 0ns) {
    const process::Blocked blocked;
    os::sleep_for(left);
  }
  const FilesGuard guard;
  family->has_seen_sibling = family->has_seen_sibling || has_sharers(family->parent.as_key(), 2);
  return family->has_seen_sibling;
}

long map_directly(Call& call, Next next, Inode inode) {
  const os::Text path = path_of(call.integer(4));
  const size_t size = call[1];
  recover_marked_store(path.c_str());
  // It stands in for the mapping's own until the address is known.
  os::File share;
  share_claim(inode, share);
  if (has_holder(inode)) return refuse(EBUSY, path.view(), "mapping a file that another process holds");
  const long address = next(call);
  if (os::failed(address)) return address;
  const FilesGuard guard;
  if (add(inode, ByteRange::sized(address, size).whole_pages()) == nullptr)
    os::fatal("more than ", direct->table.size(), " mappings of files that workers share (NVTHREADS_FILES)");
  tell_once(path);
  return address;
}

void note_direct_unmapping(ByteRange range) {
  if (direct->used == 0) return;
  const FilesGuard guard;
  cut_out(range);
}

void note_direct_move(ByteRange from, ByteRange to) {
  if (direct->used == 0) return;
  const FilesGuard guard;
  for (Mapping& each : mappings()) {
    if (!each.range.contains(from.begin)) continue;
    if (from.begin == each.range.begin && from.end >= each.range.end) {
      each.range = to;
    } else {
      add(each.inode, to);
    }
    return;
  }
}

}  // namespace nv::files

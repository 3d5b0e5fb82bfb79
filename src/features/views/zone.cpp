#include "features/views/zone.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "features/views/access.h"
#include "os/touched_pages.h"
#include "process/self.h"

namespace nv::views {
namespace {

constexpr ByteRange kZone = kDomainZone;
constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct ForkPiece {
  ByteRange range;
  void* copy;
};

// Filled for each fork, and emptied on both sides of it.
NV_THREAD_STATE(os::Array<ForkPiece>, fork_pieces, /*fork=*/os::kKept, /*resume=*/os::kKept);

void check(long result) {
  if (!os::failed(result)) return;
  os::fatal("memory views need the ", kZone.size() / kTiB, " TiB of addresses from ", os::Hex{kZone.begin},
            " (see ulimit -v): ", os::Errno{result});
}

void note_new_zone(long mapped) {
  check(mapped);
  os::sys(SYS_madvise, kZone.begin, kZone.size(), MADV_DONTDUMP);
  forget_view(true);
}

template <class Visit>
void for_each_used_range(DomainId domain, Visit visit) {
  const Borrowed borrowed(domain);
  const Arena arena = arena_of(domain);
  if (arena.used_data().empty()) return;
  ByteRange data = arena.used_data();
  data.begin = std::max(data.begin, hidden_part(domain).end);
  // The calling thread's own guard lies among the data, and so may pages that the program has protected.
  os::sys(SYS_mprotect, data.begin, data.size(), protection_of(applied.held[domain]));
  visit(arena.used_metadata());
  if (!data.empty()) visit(data);
  protect_domain(domain);
}

bool is_swap_in_use() {
  struct sysinfo machine {};
  return os::sys(SYS_sysinfo, &machine) != 0 || machine.freeswap != machine.totalswap;
}

// Reading a hole would fill it. Without a descriptor, only residence tells holes from data.
void copy_pages(ByteRange range, std::byte* copy) {
  std::array<unsigned char, kPageSize> resident{};
  for (Address begin = range.begin; begin < range.end; begin += resident.size() * kPageSize) {
    const ByteRange part = ByteRange::sized(begin, resident.size() * kPageSize) & range;
    if (os::sys(SYS_mincore, begin, part.size(), resident.data()) != 0 || is_swap_in_use()) resident.fill(1);
    for (Address page = begin; page < part.end; page += kPageSize) {
      if ((resident[(page - begin) / kPageSize] & 1) != 0 && !os::is_zero(at(page), kPageSize))
        std::memcpy(copy + (page - range.begin), at(page), kPageSize);
    }
  }
}

// A program that knows nothing of views expects all of its heap.
bool reaches_child(DomainId domain) {
  if (!is_implicit(domain)) return false;
  if (options.mode == Mode::kAudit) return true;
  return (applied.held[domain] & (kRead | kWrite)) != 0 &&
         (domain == kMainDomain || domain == tables.views[own_view].home || options.mode == Mode::kAuto);
}

void lose(DomainId domain) {
  tables.domains[domain].kind = Domain::kLost;
  ++tables.domains[domain].generation;
  for (size_t view = 0; view < used_views().size(); ++view) {
    set_privileges(view, domain, 0);
    if (tables.views[view].home == domain) tables.views[view].home = kNoDomain;
  }
}

}  // namespace

void reserve_zone() {
  note_new_zone(
      os::sys(SYS_mmap, kZone.begin, kZone.size(), PROT_NONE, kPrivate | MAP_FIXED_NOREPLACE, -1, 0));
}

void share_zone() {
  os::File file;
  check(file.create_in_memory("nvthreads-domains", kZone.size()));
  os::TouchedPages touched;
  for (DomainId domain = 0; domain < kFirstPersistent; ++domain) {
    if (!is_live_domain(domain)) continue;
    for_each_used_range(domain, [&](ByteRange range) {
      for (Address begin = range.begin, end = 0; begin < range.end; begin = end + kPageSize) {
        for (end = begin; end < range.end && touched.contains(end);) end += kPageSize;
        check(file.write_at(at(begin), end - begin, begin - kZone.begin));
      }
    });
  }
  // A thread that could open /proc/self/map_files would get all of it.
  file.call(SYS_fchmod, 0);
  note_new_zone(file.map(kZone.begin, kZone.size(), PROT_NONE, MAP_SHARED | MAP_FIXED, 0));
  follow();
}

bool discard(ByteRange range) {
  return os::sys(SYS_madvise, range.begin, range.size(), process::awake ? MADV_REMOVE : MADV_DONTNEED) == 0;
}

void copy_zone_for_fork() {
  fork_pieces.reserve(size_t{2} * kFirstPersistent);
  os::sys(SYS_madvise, fork_pieces.begin(), fork_pieces.capacity_in_bytes(), MADV_DOFORK);
  for (DomainId domain = 0; domain < kFirstPersistent; ++domain) {
    if (!reaches_child(domain)) continue;
    for_each_used_range(domain, [](ByteRange range) {
      auto* copy = static_cast<std::byte*>(os::map_private(range.size()));
      os::sys(SYS_madvise, copy, range.size(), MADV_DOFORK);
      copy_pages(range, copy);
      fork_pieces.push_back({range, copy});
    });
  }
}

void discard_fork_copy() {
  for (const ForkPiece& piece : fork_pieces) os::unmap_private(piece.copy, piece.range.size());
  fork_pieces.release();
  restore_stack_guard();
}

void install_fork_copy() {
  check(os::replace_with_nothing(kZone));
  for (const auto& [range, copy] : fork_pieces)
    check(os::sys(SYS_mremap, copy, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED, range.begin));
  fork_pieces.release();
  note_new_zone(0);
  for (DomainId domain = 0; domain < kMaxDomains; ++domain) {
    // The commit layer has copied what the thread may read of persistent memory.
    const bool is_kept =
        domain < kFirstPersistent ? reaches_child(domain) : protection_of(applied.held[domain]) != PROT_NONE;
    if (tables.domains[domain].kind != Domain::kFree && !is_kept) lose(domain);
    // Nobody can be given the metadata of a persistent domain that were not copied.
    if (domain >= kFirstPersistent && is_kept && (applied.held[domain] & kAllocate) == 0)
      tables.domains[domain].kind = Domain::kLost;
  }
}

}  // namespace nv::views

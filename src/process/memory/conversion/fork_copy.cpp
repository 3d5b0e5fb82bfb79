#include "process/memory/conversion/fork_copy.h"

#include "os/text.h"
#include "process/memory/advice.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/calls/overcommit.h"
#include "process/memory/files/file_handles.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

NV_SHARED_STATE(ForkCopy::Tails, read_only_tails, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The child's copy maps the file again, so that its MADV_DONTNEED and mremap find the file's contents.
long copy_over_file(const Mapping& entry) {
  const size_t size = entry.range.size();
  const long copy = map_original(entry);
  if (os::failed(copy)) return copy;
  long result = os::sys(SYS_mprotect, copy, size, kReadWrite);
  if (result == 0) result = std::min(memfd->read_at(at(copy), size, entry.range.begin), 0L);
  char last = 0;
  // What lies past the file's end cannot be written.
  if (result == 0 && read_user(last, copy + static_cast<long>(size) - 1)) return copy;
  os::unmap_private(at(copy), size);
  return -EFAULT;
}

// Returns the address of a private copy, or an error.
long copy_entry(const Mapping& entry) {
  if (const long copy = entry.holds_file() ? copy_over_file(entry) : -EINVAL; !os::failed(copy)) return copy;
  const size_t size = entry.range.size();
  const long copy = os::reserve_private(size);
  if (os::failed(copy)) return copy;
  // Only memory that can be written counts against the kernel's limit.
  const bool is_empty = entry.advice.wipe_on_fork || memfd->from_next_data(entry.range).empty();
  const int protection = is_empty ? entry.protection : kReadWrite;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE | (entry.flags & MAP_GROWSDOWN);
  long result = os::sys(SYS_mmap, copy, size, protection, flags, -1, 0);
  if (!os::failed(result) && !is_empty) result = memfd->read_sparse(at(copy), entry.range);
  if (!os::failed(result)) return copy;
  os::unmap_private(at(copy), size);
  return result;
}

// The child gets ordinary pages, since the parent may have taken the last huge ones.
long copy_huge_entry(const Mapping& entry) {
  const auto [begin, end] = entry.range;
  const long copy = os::reserve_private(end - begin);
  if (os::failed(copy)) return copy;
  if (os::sys(SYS_mprotect, copy, end - begin, kReadWrite) != 0) {
    os::unmap_private(at(copy), end - begin);
    return -ENOMEM;
  }
  os::sys(SYS_mprotect, begin, end - begin, entry.protection | PROT_READ);
  for (Address page = begin; page < end; page += kPageSize) {
    if (os::is_readable(page) && !os::is_zero(at(page), kPageSize))
      std::memcpy(at(copy + (page - begin)), at(page), kPageSize);
  }
  os::sys(SYS_mprotect, begin, end - begin, entry.protection);
  return copy;
}

// Where the kernel does not overcommit, it would charge a child for all of the runtime's largest tables. They
// fill from the front, and only while the runtime is awake, so the child can do with a read-only tail until
// then.
ByteRange unused_tail_of(const Mapping& entry) {
  constexpr size_t kSpare = 4 * kMiB;
  if (!entry.is_runtimes || entry.range.size() < kGiB || entry.range.overlaps(os::kPersistentZone) ||
      !is_overcommit_strict())
    return {};
  Address used = entry.range.begin;
  for (ByteRange data; !(data = memfd->next_data({used, entry.range.end})).empty();) used = data.end;
  return {std::min(used + kSpare, entry.range.end), entry.range.end};
}

// Neighbours take one copy, since the parent has both them and their copies within vm.max_map_count. Large
// ranges that cannot be written stay apart, lest they count as memory.
bool may_share_copy(const Mapping& entry) {
  return entry.is_anonymous() && (!entry.is_runtimes || entry.range.size() < kGiB) &&
         !entry.advice.wipe_on_fork && !entry.advice.drop_on_fork && (entry.flags & MAP_GROWSDOWN) == 0 &&
         (entry.protection == kReadWrite || entry.range.size() <= kMiB);
}

}  // namespace

long ForkCopy::make() {
  const AddressSpaceChange change;
  grown_break_ = grown_break();
  pieces_.reserve(mappings.all().size() + tails_.size());
  os::sys(SYS_madvise, pieces_.begin(), pieces_.capacity_in_bytes(), MADV_DOFORK);
  const Entries entries = mappings.all();
  for (auto next = entries.begin(); next != entries.end();) {
    Mapping entry = *next++;
    if (may_share_copy(entry)) {
      entry.protection = kReadWrite;
      while (next != entries.end() && next->range.begin == entry.range.end && may_share_copy(*next))
        entry.range.end = (next++)->range.end;
    }
    if ((entry.backing != Backing::kMemfd && !entry.is_huge) || entry.advice.drop_on_fork) continue;
    if (const ByteRange tail = unused_tail_of(entry); !tail.empty() && tail_count_ < tails_.size()) {
      Mapping unused = entry.part(tail);
      unused.protection = PROT_READ;
      if (!add_piece(unused)) return -ENOMEM;
      tails_[tail_count_++] = tail;
      entry.range.end = tail.begin;
    }
    if (!add_piece(entry)) return -ENOMEM;
  }
  return 0;
}

bool ForkCopy::add_piece(const Mapping& entry) {
  const long copy = entry.is_huge ? copy_huge_entry(entry) : copy_entry(entry);
  if (os::failed(copy)) return false;
  pieces_.push_back({entry.range, at(copy)});
  os::sys(SYS_madvise, copy, entry.range.size(), MADV_DOFORK);
  return true;
}

void ForkCopy::install() const {
  // The kernel answers brk again from now on, and moves its break only over unmapped addresses.
  const ByteRange grown{align_up(grown_break_.begin, kPageSize), align_up(grown_break_.end, kPageSize)};
  if (!grown.empty()) os::sys(SYS_munmap, grown.begin, grown.size());
  os::sys(SYS_brk, grown_break_.end);
  for (const auto& [range, copy] : pieces_) {
    const long result =
        os::sys(SYS_mremap, copy, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED, range.begin);
    if (os::failed(result)) {
      os::warn("a forked child cannot take its copy of memory: ", os::Errno{result});
      os::exit_process(1);
    }
  }
  for (const Mapping& entry : mappings.all()) {
    if ((entry.backing == Backing::kMemfd || entry.is_huge) && entry.protection != kReadWrite)
      os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.protection);
  }
  read_only_tails = tails_;
  os::sys(SYS_munmap, kHandleZone.begin, kHandleZone.size());
}

void ForkCopy::restore_protections() {
  for (const Mapping& entry : mappings.all()) {
    const auto [begin, end] = entry.range;
    if (!entry.is_mapped()) continue;
    const bool is_heap = os::kPersistentZone.contains(begin);
    if (entry.advice.drop_on_fork) {
      os::sys(SYS_munmap, begin, end - begin);
      continue;
    }
    if (is_heap && entry.advice.wipe_on_fork) os::sys(SYS_madvise, begin, end - begin, MADV_DONTNEED);
    if (entry.defers_writes() || is_heap) os::sys(SYS_mprotect, begin, end - begin, entry.protection);
    hand_back_advice(entry);
  }
}

void ForkCopy::reopen_tails() {
  for (const ByteRange& tail : std::exchange(read_only_tails, {})) {
    Mapping entry = mappings.first_in(tail);
    // The child may have unmapped the table.
    if (tail.empty() || entry.range.size() != tail.size() || !entry.is_anonymous() ||
        entry.protection != PROT_READ)
      continue;
    entry.protection = kReadWrite;
    entry.is_runtimes = true;
    mappings.put(entry);
    apply_mapping(entry);
  }
}

void ForkCopy::discard() {
  for (const Piece& piece : pieces_) os::unmap_private(piece.copy, piece.range.size());
  pieces_.release();
}

}  // namespace nv::process

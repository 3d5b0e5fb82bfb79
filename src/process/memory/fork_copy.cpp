#include "process/memory/fork_copy.h"

#include "os/text.h"
#include "process/memory/map_calls.h"

namespace nv::process {

long ForkCopy::make() {
  const AddressSpaceChange change;
  grown_break_ = grown_break();
  pieces_.reserve(mappings.all().size());
  os::sys(SYS_madvise, pieces_.begin(), pieces_.capacity_in_bytes(), MADV_DOFORK);
  for (const Mapping& entry : mappings.all()) {
    if (entry.is_mapped() && entry.drop_on_fork) pieces_.push_back({entry.range, nullptr, PROT_NONE});
    if (entry.backing != Backing::kMemfd || entry.drop_on_fork) continue;
    auto* copy = static_cast<std::byte*>(os::map_private(entry.range.size()));
    pieces_.push_back({entry.range, copy, entry.protection});
    os::sys(SYS_madvise, copy, entry.range.size(), MADV_DOFORK);
    if (entry.wipe_on_fork) {
      os::sys(SYS_madvise, copy, entry.range.size(), MADV_WIPEONFORK);
    } else if (const long result = memfd->read_sparse(copy, entry.range); os::failed(result)) {
      return result;
    }
  }
  return 0;
}

void ForkCopy::install() const {
  // The kernel answers brk again from now on, and moves its break only over unmapped addresses.
  const ByteRange grown{align_up(grown_break_.begin, kPageSize), align_up(grown_break_.end, kPageSize)};
  if (!grown.empty()) os::sys(SYS_munmap, grown.begin, grown.size());
  os::sys(SYS_brk, grown_break_.end);
  for (const auto& [range, copy, protection] : pieces_) {
    const long result = copy == nullptr ? os::sys(SYS_munmap, range.begin, range.size())
                                        : os::sys(SYS_mremap, copy, range.size(), range.size(),
                                                  MREMAP_MAYMOVE | MREMAP_FIXED, range.begin);
    if (os::failed(result)) {
      os::warn("a forked child cannot take its copy of memory: ", os::Errno{result});
      os::exit_process(1);
    }
    if (copy != nullptr && protection != (PROT_READ | PROT_WRITE)) {
      os::sys(SYS_mprotect, range.begin, range.size(), protection);
    }
  }
}

void ForkCopy::restore_protections() {
  for (const Mapping& entry : mappings.all()) {
    if (entry.defers_writes() || (entry.is_mapped() && os::kPersistentZone.contains(entry.range.begin))) {
      os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.protection);
    }
  }
}

void ForkCopy::discard() {
  for (const Piece& piece : pieces_) {
    if (piece.copy != nullptr) os::unmap_private(piece.copy, piece.range.size());
  }
  pieces_.release();
}

}  // namespace nv::process

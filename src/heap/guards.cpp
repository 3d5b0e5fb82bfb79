#include "heap/guards.h"

#include "commit/validator.h"

namespace nv::heap {

NV_SHARED_STATE(Guards, guards, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(Accounts, accounts, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool give_up_changes(ByteRange block) {
  if (!guards.leaves_no_remains) {
    commit::drop_changes(block);
    return false;
  }
  if (!commit::zero_changes(block)) return false;
  const ByteRange pages = block.whole_pages() & ByteRange::sized(block.whole_pages().begin, 64 * kPageSize);
  for (Address page = pages.begin; page < pages.end; page += kPageSize)
    accounts.zeroed_pages |= bit_of_page(page);
  return true;
}

void write_metadata(ByteRange range, const void* words) {
  for (size_t offset = 0; offset < range.size(); offset += sizeof(uint64_t)) {
    uint64_t word = 0;
    if (words != nullptr) std::memcpy(&word, static_cast<const std::byte*>(words) + offset, sizeof word);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const uint64_t before = std::exchange(*at<volatile uint64_t>(range.begin + offset), word);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    accounts.balance += weigh(range.begin + offset, before, word);
  }
}

}  // namespace nv::heap

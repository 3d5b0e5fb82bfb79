#include "heap/guards.h"

namespace nv::heap {

constinit size_t least_slack = 0;
constinit bool zeroes_freed = false;
constinit uint64_t freed_salt = 0;
NV_PER_THREAD Accounts accounts{};

void write_books(ByteRange range, const void* words) {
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

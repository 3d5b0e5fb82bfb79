// Guarding blocks with canaries, and keeping account of what the allocator writes to its metadata, so that a
// commit can tell the program's writes from its own. For the allocators.
#pragma once

#include "commit/validator.h"
#include "heap/canary.h"
#include "heap/layout.h"

namespace nv::heap {

// Set these before the first allocation.
struct Guards {
  // How many bytes a new block has beyond its object, at least. 0 if the heap's are left unguarded.
  size_t least_slack;
  // With shared pages, nothing but zeroing what is freed can tell a later write to it.
  bool zeroes_freed;
  // The store outlives the program, so what was wiped before it was freed must not stay there.
  bool leaves_no_remains;
  // It differs from run to run, since one with private pages may have used the memory in between.
  uint64_t freed_salt;
};
NV_EXTERN Guards guards;

// An arena has no mark to say that a free block holds zeros, so there its last word is this.
inline uint64_t freed_word(ByteRange block) {
  return canary_word(block.end) ^ guards.freed_salt ^ block.size();
}

// A large block may be mostly untouched, and should stay so.
inline void clear_block(ByteRange block, void (*clear_pages)(ByteRange)) {
  block.size() > kLargestSmall ? clear_pages(block) : void(std::memset(at(block.begin), 0, block.size()));
}

struct Accounts {
  // The sum of weigh() over what the allocator has changed in the heap's metadata since the thread last
  // published.
  uint64_t balance;
  // A block that is allocated, and not yet guarded. A fault can publish it so.
  Address unfinished;
  // For the metadata of arenas, of which no account is kept.
  bool is_in_arena;
  bool has_used_arena;
  // The pages in which give_up_changes() has left zeros to publish, by bit_of_page().
  uint64_t zeroed_pages;
};
NV_EXTERN Accounts accounts;  // For each thread.

constexpr uint64_t bit_of_page(Address address) { return uint64_t{1} << address / kPageSize % 64; }

// For a block that is being freed, and is Unfinished: keeps what the thread has written there since it last
// published out of the log. Returns whether zeros will be published in its place.
bool give_up_changes(ByteRange block);

class Unfinished : os::Pinned {
 public:
  explicit Unfinished(Address block) { set(block); }
  ~Unfinished() { set(0); }

 private:
  static void set(Address block) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    accounts.unfinished = block;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
};

// It is linear, so that changes to one word add up to their outcome.
constexpr uint64_t weigh(Address word, uint64_t before, uint64_t after) {
  return (after - before) * (word * 0x9e3779b97f4a7c15 | 1);
}

// The write comes first, since its fault may settle the account.
inline void write_metadata(Mark& place, Mark mark) {
  const Address address = address_of(&place);
  const uint8_t before = std::exchange(*at<volatile uint8_t>(address), mark.bits);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  accounts.balance += weigh(align_down(address, 8), before, mark.bits) << address % 8 * 8;
}
// Whole words within a page. `words` is null for zeros.
void write_metadata(ByteRange range, const void* words);
template <class Record>
void write_metadata(Record& place, const Record& record) {
  write_metadata(ByteRange::sized(address_of(&place), sizeof record), &record);
}

// In violation.cpp.
[[noreturn]] void refuse_overrun(ByteRange block);

// The size of the object in a guarded block of the thread's view. Ends the program if the canary is broken.
inline size_t guarded_size(ByteRange block) {
  const std::optional<size_t> size = read_size(block, ReadInPlace());
  if (!size || find_broken_canary(block, *size, ReadInPlace()) != 0) [[unlikely]] {
    refuse_overrun(block);
  }
  return *size;
}

}  // namespace nv::heap

#include "runtime/unknown_mode.h"

#include <cstring>

#include "commit/commit.h"
#include "heap/validator.h"
#include "process/memory/change.h"

namespace nv::runtime {
namespace {

// Smaller values are mostly numbers.
constexpr ByteRange kLikelyPointers{4 * kGiB, 128 * kTiB};
// A program that is not position-independent has its first heap here.
constexpr ByteRange kLowAddresses{4 * kMiB, kLikelyPointers.begin};
constexpr ByteRange kRuntimes{os::kPersistentZone.begin, os::kSegmentZone.end};

bool is_volatile_pointer(Address value) {
  return kLikelyPointers.contains(value) && !kRuntimes.contains(value);
}

// The C library keeps a block's size before it. That tells a low address from a number.
bool follows_block_size(Address value) {
  uint64_t size = 0;
  process::memfd->read_at(&size, sizeof size, value - sizeof size);
  return size >= 32 && size < kGiB && (size & 0xe) == 0;
}

// A commit cannot wait for the table's lock, so a mapping that is just changing may be missed.
bool may_be_from_malloc(Address value) {
  const bool is_low = kLowAddresses.contains(value) && value % alignof(std::max_align_t) == 0;
  if (!is_low && !is_volatile_pointer(value)) return false;
  const bool is_mapped = std::ranges::any_of(
      process::mappings.overlapping({value, value + 1}), [&](const process::Mapping& mapping) {
        return mapping.range.contains(value) && mapping.backing == process::Backing::kMemfd &&
               !mapping.from_file && !mapping.is_stack && mapping.protection != PROT_NONE;
      });
  return is_mapped && (!is_low || follows_block_size(value));
}

Address word_at(const std::byte* bytes) {
  Address word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

void look_at(const heap::ChangedPart& change) {
  constexpr size_t kWord = sizeof(Address);
  for (Address place = align_up(change.part.begin, kWord); place + kWord <= change.part.end; place += kWord) {
    const size_t offset = place - change.part.begin;
    if (!may_be_from_malloc(word_at(change.bytes + offset))) continue;
    // A program that has kept a volatile pointer here before sets it anew in each run.
    const Address before = change.before != nullptr ? word_at(change.before + offset) : 0;
    if (is_volatile_pointer(before) || kLowAddresses.contains(before)) continue;
    os::fatal("the store ", commit::store_path(),
              " is too old to tell how it was made, and this run has put a pointer to volatile memory at ",
              os::Hex{place},
              ". The program ends here, and the store keeps the state from before. Run it once with "
              "NVTHREADS_PERSIST=heap if the store was made so, and otherwise with NVTHREADS_PERSIST=named");
  }
}

}  // namespace

void guard_unknown_mode() {
  if (commit::admission().usage.persists != store::Persists::kUnknown || heap::show_change != nullptr) return;
  heap::show_change = look_at;
}

}  // namespace nv::runtime

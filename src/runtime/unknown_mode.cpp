#include "runtime/unknown_mode.h"

#include "commit/commit.h"
#include "heap/observers.h"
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

class Watcher final : public heap::ChangeObserver {
  void changed(const heap::ChangedPart& change) override { change.for_each_word(look_at); }

  static void look_at(Address place, Address value, Address before) {
    // A program that has kept a volatile pointer here before sets it anew in each run.
    if (!may_be_from_malloc(value) || is_volatile_pointer(before) || kLowAddresses.contains(before)) return;
    os::fatal("the store ", commit::store_path(),
              " is too old to tell how it was made, and this run has put a pointer to volatile memory at ",
              os::Hex{place},
              ". The program ends here, and the store keeps the state from before. Run it once with "
              "NVTHREADS_PERSIST=heap if the store was made so, and otherwise with NVTHREADS_PERSIST=named");
  }
};
NV_SHARED_STATE(Watcher, watcher, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void guard_unknown_mode() {
  if (commit::admission().usage.persists != store::Persists::kUnknown) return;
  // One that is there already reports such pointers, as the user has asked.
  if (heap::observers.of_changes.empty()) heap::watch_changes(watcher);
}

}  // namespace nv::runtime

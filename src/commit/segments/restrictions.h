// Keeping parts of persistent memory from the calling thread.
//
// A fence limits the thread's view, and every other way in which its process could reach the same bytes: the
// working copy, twins, records that it has built, and the log. A new thread starts with its creator's fences.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <span>

#include "os/range.h"
#include "os/text.h"
#include "process/per_thread.h"
#include "store/extents.h"

namespace nv::commit {

// Fences begin and end at multiples of this.
constexpr size_t kFenceAlignment = 256 * kKiB;
constexpr size_t kMaxFences = 512;

struct Fence {
  ByteRange range;
  int protection;        // The most that is allowed. With PROT_EXEC, whatever can be read can be run.
  store::VaultId vault;  // It stands while that one is in the window. 0 for one in the heap.
};

// Set it before any thread gets a fence.
NV_EXTERN std::atomic<bool> has_secrets;

// Replaces them all. They must be in order of vault and address. Call it at a safepoint.
void set_fences(std::span<const Fence> wanted);

// For threads that the kernel is about to deny the store's descriptors, and all changes to their mappings.
// This needs shared pages, or no store. The first is called once for all of them, and returns where the store
// and its replica are; the second by each.
std::array<os::Text, 2> prepare_for_seals();
void seal_thread();
bool is_sealed();

// The rest is for this folder.
NV_EXTERN bool has_seals;
// Those that stand now, in order; and those of one vault.
std::span<const Fence> fences();
std::span<const Fence> fences_in(store::VaultId vault);
// After the window has changed.
void choose_fences();
bool is_fenced(ByteRange range);
bool may_write(Address address);
// Once the working copy and the log are mapped.
void hide_behind_fences();
void reset_fences();

// Visits the parts of the range in order, each with what is allowed there.
template <class Visit>
void for_each_allowance(ByteRange range, Visit visit) {
  for (const Fence& fence : fences()) {
    const ByteRange part = fence.range & range;
    if (part.empty()) continue;
    if (range.begin < part.begin) visit(ByteRange{range.begin, part.begin}, PROT_READ | PROT_WRITE);
    visit(part, fence.protection);
    range.begin = part.end;
  }
  if (!range.empty()) visit(range, PROT_READ | PROT_WRITE);
}

}  // namespace nv::commit

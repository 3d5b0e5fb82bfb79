// Keeping parts of persistent memory from the calling thread.
//
// A restriction limits the thread's view, and every other way in which its process could reach the same
// bytes: the working copy, twins, records that it has built, and the log. A new thread starts with its
// creator's restrictions.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <span>

#include "os/range.h"
#include "os/state.h"
#include "os/text.h"
#include "store/extents.h"

namespace nv::commit {

// Restrictions begin and end at multiples of this.
constexpr size_t kRestrictionAlignment = 256 * kKiB;
constexpr size_t kMaxRestrictions = 512;

struct Restriction {
  ByteRange range;
  int protection;            // The most that is allowed. With PROT_EXEC, whatever can be read can be run.
  store::SegmentId segment;  // It stands while that one is in the window. 0 for one in the heap.
};

// Set it before any thread gets a restriction.
NV_EXTERN std::atomic<bool> has_secrets;

// Replaces them all. They must be in order of segment and address. Call it at a safepoint.
void set_restrictions(std::span<const Restriction> wanted);

// For threads that the kernel is about to deny the store's descriptors, and all changes to their mappings.
// This needs shared pages, or no store. The first is called once for all of them, and returns where the store
// and its replica are; the second by each.
std::array<os::Text, 2> prepare_for_seals();
void seal_thread();
bool is_sealed();

// The rest is for this folder.
NV_EXTERN bool has_seals;
// Those that stand now, in order; and those of one segment.
std::span<const Restriction> restrictions();
std::span<const Restriction> restrictions_in(store::SegmentId segment);
// After the window has changed.
void choose_restrictions();
bool is_restricted(ByteRange range);
bool may_write(Address address);
// Once the working copy and the log are mapped.
void hide_restricted();
void reset_restrictions();

// Visits the parts of the range in order, each with what is allowed there.
template <class Visit>
void for_each_allowance(ByteRange range, Visit visit) {
  for (const Restriction& restriction : restrictions()) {
    const ByteRange part = restriction.range & range;
    if (part.empty()) continue;
    if (range.begin < part.begin) visit(ByteRange{range.begin, part.begin}, PROT_READ | PROT_WRITE);
    visit(part, restriction.protection);
    range.begin = part.end;
  }
  if (!range.empty()) visit(range, PROT_READ | PROT_WRITE);
}

}  // namespace nv::commit

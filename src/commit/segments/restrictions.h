// Keeping parts of persistent memory from the calling thread.
//
// A restriction limits the thread's view, and every other way in which its process could reach the same
// bytes: the working copy, twins, records that it has built, and the log. A new thread starts with its
// creator's restrictions.
//
// A thread may also be confined, for good: the kernel then denies it the store's descriptors and all changes
// to its mappings of persistent memory, so that it cannot lift its restrictions.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "os/cpu.h"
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
  store::SegmentId segment;  // 0 for the heap. Any other must be shown at kSegmentBase, if at all.

  bool denies_writes() const { return (protection & PROT_WRITE) == 0; }
};

struct RestrictionFlags {
  std::atomic<bool> has_secrets;  // Set it before any thread gets a restriction.
  bool has_confined_threads;      // Or is about to have.
};
NV_EXTERN RestrictionFlags restriction_flags;

// Whether copies of persistent memory must be wiped after use.
inline bool has_secrets() { return restriction_flags.has_secrets.load(std::memory_order_relaxed); }
// After persistent bytes have passed through the registers, which the thread's stack may come to hold.
inline void cover_tracks() {
  if (has_secrets()) os::clear_vector_registers();
}
inline bool has_confined_threads() { return restriction_flags.has_confined_threads; }

// Replaces them all. They must be in order of segment and address. Call it at a safepoint.
void set_restrictions(std::span<const Restriction> wanted);
// For the kind that shows segments at kSegmentBase, once it has hidden one and before it shows the next, or
// 0. Only the heap's restrictions and that segment's are in force.
void restrict_for(store::SegmentId segment);

// Confining needs shared pages, or no store. The first is called once for all threads, and returns where the
// store and its replica are. The second is called by each, before the kernel's limits begin.
std::array<os::Text, 2> prepare_for_confinement();
void confine_thread();
bool is_confined();

// The rest is for src/commit.
// Those that are in force, in order; and those of one segment.
std::span<const Restriction> restrictions();
std::span<const Restriction> restrictions_in(store::SegmentId segment);
inline bool is_restricted(ByteRange range) {
  const auto overlaps = [&](const Restriction& restriction) { return restriction.range.overlaps(range); };
  return has_secrets() && std::ranges::any_of(restrictions(), overlaps);
}
bool may_write(Address address);
// Around work in which bytes that the thread may be kept from pass through its registers and its stack. The
// first may be called again before the second. The second may also be called alone.
void begin_handling_secrets();
void end_handling_secrets();
// Once the working copy and the log are mapped.
void hide_restricted();
// In a forked child, whose copies lack what the thread could not read.
void lift_restrictions();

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

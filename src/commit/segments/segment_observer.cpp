// What becomes of segments as the program starts threads and forks.
#include <sys/mman.h>

#include "commit/regions/lock_proxies.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/succession/heir.h"
#include "commit/succession/inherited_memory.h"
#include "commit/working_copy.h"
#include "process/observer.h"

namespace nv::commit {
namespace {

struct ForkedSegment {
  ByteRange range;
  std::byte* copy;
};
// Empty except during a fork.
NV_THREAD_STATE(os::Array<ForkedSegment>, forked_segments, /*fork=*/os::kKept, /*resume=*/os::kKept);

template <class Event, class... Arguments>
void tell_kinds(Event event, Arguments&&... arguments) {
  if (has_segments()) segment_registry.kinds.notify(event, arguments...);
}

// Every block ends with a word that is not zero, and the child cannot allocate. So the copy can end where the
// data do.
void copy_segment_for_fork(const SegmentMapping& mapping) {
  const size_t start = file_offset_of_segment(mapping.segment);
  size_t size = kPageSize;
  for_each_working_data(ByteRange::sized(start, align_up(segment_entry(mapping.segment).size, kGiB)),
                        [&](ByteRange data) { size = data.end - start; });
  const ByteRange range = ByteRange::sized(mapping.view, size);
  forked_segments.push_back({range, copy_for_fork(range, start)});
  list_segment(mapping, range);
  if (!is_forking_heir()) fold_proxies_into(mapping.segment, forked_segments.back().copy);
}

class SegmentObserver final : public process::Observer {
  void follow() override { tell_kinds(&SegmentKind::follow); }

  void thread_spawning(process::ThreadIndex child) override {
    tell_kinds(&SegmentKind::thread_spawning, child);
  }

  void thread_started(bool reused) override {
    if (!reused) forget_mappings();
    tell_kinds(&SegmentKind::thread_started, reused);
  }

  void before_fork() override {
    tell_kinds(&SegmentKind::before_fork);
    for (SegmentMapping& mapping : all_mappings()) {
      if (mapping.segment != 0 && !mapping.is_shown && has_limited_addresses()) remove_mapping(mapping);
      if (mapping.is_shown) load_extents(mapping.segment, {0, store::kLargestSegment});
    }
  }

  void copy_for_fork() override {
    tell_kinds(&SegmentKind::forking);
    for (const SegmentMapping& mapping : all_mappings()) {
      if (mapping.is_shown && kind_of(mapping.segment).is_copied_at_fork()) copy_segment_for_fork(mapping);
    }
    if (!forked_segments.empty())
      os::sys(SYS_madvise, forked_segments.begin(), forked_segments.capacity_in_bytes(), MADV_DOFORK);
  }

  void after_fork(bool in_child) override {
    for (const auto& [range, copy] : forked_segments) {
      in_child ? install_fork_copy(copy, range) : os::unmap_private(copy, range.size());
    }
    forked_segments.release();
    if (!in_child) return;
    segment_registry.is_started = false;
    forget_mappings();
    lift_restrictions();
  }
};
NV_SHARED_STATE(SegmentObserver, segment_observer, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void add_segment_observer() { process::observers.add(segment_observer); }

}  // namespace nv::commit

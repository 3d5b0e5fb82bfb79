// Parts of the heap that the program has put to a use that write faults cannot serve: a thread's stack, or
// pages that it protects itself. Every thread writes these straight to the working copy, and they are not
// logged. A program with names could notice that after a crash, so it is refused instead.
#include "commit/regions/release_policy.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

struct DirectRanges {
  std::array<ByteRange, 2048> ranges{};
  std::atomic<size_t> count{0};

  void clear() { count = 0; }
  bool contain(ByteRange range) const {
    return std::ranges::any_of(std::span(ranges).first(count), [&](ByteRange known) {
      return known.begin <= range.begin && range.end <= known.end;
    });
  }
};
NV_SHARED_STATE(DirectRanges, direct, /*fork=*/&DirectRanges::clear, /*resume=*/os::kKept);

struct MappedDirectly {
  size_t count = 0;
};
NV_THREAD_STATE(MappedDirectly, mapped_directly, /*fork=*/os::kReset, /*resume=*/os::kKept);

void make_direct(ByteRange range, const char* use) {
  if (options.has_names)
    os::fatal(use, " in persistent memory is not supported with ", page_policy->name, " pages");
  range = range.whole_pages() & space;
  if (direct.contain(range)) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  if (direct.count == direct.ranges.size())
    os::fatal(use, " in the heap, this often, is not supported with ", page_policy->name, " pages");
  direct.ranges[direct.count] = range;
  ++direct.count;
}

}  // namespace

void ReleasePolicy::map_direct_ranges(bool new_view) const {
  if (new_view) mapped_directly.count = 0;
  if (!has_view || mapped_directly.count == direct.count) return;
  if (!new_view) spill();
  while (mapped_directly.count < direct.count) map_directly(direct.ranges[mapped_directly.count++]);
  process::repeat_protections();
}

bool ReleasePolicy::is_direct(Address address) { return direct.contain({address, address + 1}); }

void ReleasePolicy::resumed() const { map_direct_ranges(false); }

void ReleasePolicy::allow_raw_use(ByteRange range, const char* use) const {
  if (!range.empty()) return make_direct(range, use);
  if (!options.has_names) os::fatal(use, " with a persistent heap needs NVTHREADS_PAGES=shared");
}

bool ReleasePolicy::has_raw_ranges() const { return direct.count != 0; }

}  // namespace nv::commit

// Parts of a private heap that the program has put to a use that copy-on-write cannot serve: a thread's
// stack, or pages that it protects itself. Every thread maps these straight onto the working copy, and they
// are not logged. A program with names could notice that after a crash, so it is refused instead.
#include <sys/mman.h>

#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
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
  if (options.has_names) os::fatal(use, " in persistent memory is not supported with private pages");
  range = range.whole_pages() & space;
  if (direct.contain(range)) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  if (direct.count == direct.ranges.size())
    os::fatal(use, " in the heap, this often, is not supported with private pages");
  direct.ranges[direct.count] = range;
  ++direct.count;
}

}  // namespace

void map_direct_ranges(bool new_view) {
  if (new_view) mapped_directly.count = 0;
  if (!has_view || mapped_directly.count == direct.count) return;
  if (!new_view) spill();
  for (; mapped_directly.count < direct.count; ++mapped_directly.count) {
    const ByteRange range = direct.ranges[mapped_directly.count];
    working_file->map(range.begin, range.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      offset_of(range.begin));
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTFORK);
    open_pages.exempt(range);
  }
  process::repeat_protections();
}

void PrivatePolicy::resumed() const { map_direct_ranges(false); }

void PrivatePolicy::check_futex(Address word) const {
  if (!direct.contain({word, word + 1}))
    os::fatal("a futex in persistent memory (at ", os::Hex{word}, ") needs NVTHREADS_PAGES=shared");
}

void PrivatePolicy::allow_raw_use(ByteRange range, const char* use) const {
  if (!range.empty()) return make_direct(range, use);
  if (!options.has_names) os::fatal(use, " with a persistent heap needs NVTHREADS_PAGES=shared");
}

bool PrivatePolicy::has_raw_ranges() const { return direct.count != 0; }

}  // namespace nv::commit

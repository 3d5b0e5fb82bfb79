#include "commit/private/direct_ranges.h"

#include <sys/mman.h>

#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/shared/shared_pages.h"
#include "commit/validator.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constinit std::array<ByteRange, 2048> ranges{};
constinit std::atomic<size_t> range_count{0};
NV_PER_THREAD size_t mapped_count = 0;

}  // namespace

bool is_direct(ByteRange range) {
  return std::ranges::any_of(std::span(ranges).first(range_count), [&](ByteRange known) {
    return known.begin <= range.begin && range.end <= known.end;
  });
}

void make_direct(ByteRange range, const char* use) {
  if (options.has_names) os::fatal(use, " in persistent memory is not supported with private pages");
  range = range.whole_pages() & space;
  if (is_direct(range)) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  if (range_count == ranges.size())
    os::fatal(use, " in the heap, this often, is not supported with private pages");
  ranges[range_count] = range;
  ++range_count;
}

void map_direct_ranges(bool new_view) {
  if (new_view) mapped_count = 0;
  if (!has_view || mapped_count == range_count) return;
  if (!new_view) spill();
  for (; mapped_count < range_count; ++mapped_count) {
    const ByteRange range = ranges[mapped_count];
    working_file->map(range.begin, range.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                      offset_of(range.begin));
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTFORK);
    open_pages.exempt(range);
  }
  process::repeat_protections();
}

void forget_direct_ranges() { range_count = mapped_count = 0; }

bool has_raw_ranges() { return range_count != 0 || !is_protecting(); }

}  // namespace nv::commit

#include "features/checked/shadow.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "features/checked/checked.h"
#include "heap/free_lists.h"
#include "heap/observers.h"
#include "os/syscall.h"
#include "os/text.h"
#include "process/guard.h"
#include "process/memory/address_space.h"

namespace nv::checked {
namespace {

// How much is poisoned beyond the heap's end, and at each end of a vast range.
constexpr size_t kMargin = kMiB;
constexpr size_t kPoisonedEnd = 32 * kMiB;
// Segments may move, and each new place takes a mapping.
constexpr size_t kMostTiles = 1024;
constexpr size_t kTileSize = 256 * kKiB;

NV_THREAD_STATE(size_t, segment_tiles, /*fork=*/os::kKept, /*resume=*/os::kKept);

ByteRange shadow_range(ByteRange range) {
  return {address_of(shadow_of(range.begin)), address_of(shadow_of(range.end))};
}

long must(long result) {
  if (os::failed(result))
    os::fatal("cannot map the checked build's 16 TiB of shadow (see ulimit -v): ", os::Errno{result});
  return result;
}

// Anonymous memory would move into the threads' memfd, where reading a hole fills it.
void map_zeros(ByteRange shadow, int protection, int placement) {
  const long zeros = must(os::sys(SYS_open, "/dev/zero", O_RDONLY | O_CLOEXEC));
  must(os::sys(SYS_mmap, shadow.begin, shadow.size(), protection, MAP_PRIVATE | placement, zeros, 0));
  os::sys(SYS_close, zeros);
  os::sys(SYS_madvise, shadow.begin, shadow.size(), MADV_DONTDUMP);
}

struct Shadow final : process::Guard, heap::BlockObserver {
  void lay_tile(Address shadow) const {
    must(os::sys(SYS_mremap, tile, 0, kTileSize, MREMAP_MAYMOVE | MREMAP_FIXED, shadow));
  }

  process::Verdict judge(Address address, const ucontext_t& /*context*/) override {
    const ByteRange all = shadow_range(os::kSegmentZone);
    if (!all.contains(address)) return process::Verdict::kNoObjection;
    if (++segment_tiles % kMostTiles == 0) os::replace_with_nothing(all);
    lay_tile(align_down(address, kTileSize));
    return process::Verdict::kMended;
  }

  // A forked child has no fault handler, so its copies of segments go unchecked.
  void allow_segments() const {
    if (tile != 0) map_zeros(shadow_range(os::kSegmentZone), PROT_READ, MAP_FIXED);
  }

  bool forbids_growth(Address heap_end) override {
    const Address end = std::min(heap_end + kMargin, heap::kHeapRange.end);
    if (end > mapped_end) {
      const Address wanted = std::min(align_up(end, 64 * kMiB), heap::kHeapRange.end);
      const ByteRange more = shadow_range({mapped_end, wanted});
      if (os::failed(process::map_shared(more.begin, more.size()))) return true;
      mapped_end = wanted;
    }
    if (end > poisoned_end) poison({std::exchange(poisoned_end, end), end}, kRedZone);
    return false;
  }

  void allocated(ByteRange block, size_t size) override {
    // A new slab, amid a range that was too vast to poison.
    if (const ByteRange span = span_around(block.begin);
        block.size() < span.size() && *shadow_of(span.begin) == 0)
      poison(span, kRedZone);
    poison({align_down(block.begin + size, kGranule), block.end}, kRedZone);
    allow(ByteRange::sized(block.begin, size));
  }

  void freed(ByteRange block) override {
    poison(block, kFreed);
    confirm_free(block.begin);
  }

  Address tile = 0;  // Shared poison, of which other mappings are made.
  Address poisoned_end = heap::kHeapRange.begin;
  Address mapped_end = heap::kHeapRange.begin;
};
NV_SHARED_STATE(Shadow, shadow_state, /*fork=*/&Shadow::allow_segments, /*resume=*/os::kKept);

void fill(ByteRange range, int8_t value) {
  std::memset(shadow_of(range.begin), value, range.size() / kGranule);
}

}  // namespace

void map_shadow() {
  map_zeros(kShadowZone, PROT_READ, MAP_FIXED_NOREPLACE);
  map_zeros(shadow_range(os::kSegmentZone), PROT_NONE, MAP_FIXED);
  shadow_state.tile =
      must(os::sys(SYS_mmap, 0, kTileSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::memset(at(shadow_state.tile), kRedZone, kTileSize);
  const ByteRange heap = shadow_range(heap::kHeapRange);
  os::sys(SYS_munmap, heap.begin, heap.size());
  // The metadata that is in use, and what an underflow of the first object reaches.
  for (const size_t area : {store::kSpanArea, store::kNameArea})
    shadow_state.lay_tile(address_of(shadow_of(store::kAreas[area].range.begin)));
  shadow_state.lay_tile(heap.begin - kTileSize);
  process::guards.add(shadow_state);
  heap::observers.of_blocks.add(shadow_state);
}

// It reads no object, so nothing is loaded. A large one ends in its block's last span, or just before.
void adopt_stored_heap() {
  Address from = heap::kHeapRange.begin;
  for (heap::SpanIndex span = 0; span < heap::span_count(); span += heap::record_of(span).spans()) {
    const heap::SpanRecord record = heap::record_of(span);
    if (record.kind == heap::SpanKind::kFree) continue;
    const ByteRange bytes = heap::bytes_of({span, record.spans()});
    poison({std::exchange(from, bytes.end), bytes.begin}, kInherited);
    poison({std::max(bytes.begin, bytes.end - heap::kSpanSize - kRedZoneSize), bytes.end}, kInherited);
  }
  poison({from, heap::address_of_span(heap::span_count())}, kInherited);
}

void allow(ByteRange range) {
  constexpr size_t kShadowPage = kPageSize * kGranule;
  if (range.size() > kPoisonedEnd) {
    const ByteRange middle{align_up(range.begin, kShadowPage), align_down(range.end, kShadowPage)};
    fill({range.begin, middle.begin}, 0);
    process::discard_shared(shadow_range(middle));
    range.begin = middle.end;
  }
  fill(range, 0);
  if (range.end % kGranule != 0) *shadow_of(range.end) = static_cast<int8_t>(range.end % kGranule);
}

void poison(ByteRange range, Poison kind) {
  if (range.size() > 2 * kPoisonedEnd) {
    fill(ByteRange::sized(range.begin, kPoisonedEnd), kind);
    range.begin = range.end - kPoisonedEnd;
  }
  fill(range, kind);
}

}  // namespace nv::checked

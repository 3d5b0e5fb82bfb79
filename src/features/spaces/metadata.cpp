#include "features/spaces/metadata.h"

#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "heap/guards.h"
#include "heap/observers.h"
#include "os/futex.h"
#include "os/random.h"
#include "process/memory/address_space.h"

namespace nv::spaces {
namespace {

using heap::accounts;

struct ArenaState {
  os::Lock lock;
  std::atomic<size_t> idle_bytes;  // What this run has freed since it last gave back.
};

NV_SHARED_STATE(ArenaState*, arenas, /*fork=*/os::kKept, /*resume=*/os::kKept);

commit::Key key_of_metadata(SegmentId segment) { return commit::key_in_segment(segment, 0); }

// A block that is withheld stays allocated while another is found, and serves after all if there is none.
heap::Arena::Block take_unless_withheld(SegmentId segment, const heap::Arena& arena, size_t size) {
  const heap::Arena::Block block = arena.allocate(size, 16);
  const size_t offset = block.address - arena.metadata().begin;
  if (block.address == 0 ||
      !heap::observers.of_blocks.any(&heap::BlockObserver::withholds_in_segment, segment, offset))
    return block;
  const heap::Arena::Block other = take_unless_withheld(segment, arena, size);
  if (other.address == 0) return block;
  arena.deallocate(block.address);
  return other;
}

}  // namespace

bool Metadata::reserve(store::Error& error) {
  heap::guards.freed_salt = os::random_word();
  const long memory = process::map_shared(0, kMaxSegments * sizeof(ArenaState));
  arenas = at<ArenaState>(memory);
  return !os::failed(memory) ||
         error.set(memory, "cannot reserve memory for spaces and pools (see ulimit -v)");
}

Metadata::Metadata(SegmentId segment, heap::Arena arena) : segment_(segment), arena_(arena) {
  arenas[segment].lock.lock();
  commit::refresh();
}

Metadata::~Metadata() {
  accounts.is_in_arena = false;
  if (is_changed_) commit::publish_early(key_of_metadata(segment_));
  arenas[segment_].lock.unlock();
}

void Metadata::begin_change() {
  if (!std::exchange(is_changed_, true)) commit::acquire(key_of_metadata(segment_));
  accounts.is_in_arena = accounts.has_used_arena = true;
}

heap::Arena::Block Metadata::take(size_t size) {
  begin_change();
  if (size > arena_.data().size()) return {};
  return take_unless_withheld(segment_, arena_,
                              size + std::max(heap::guards.least_slack, heap::kTrailerSize));
}

void Metadata::prepare(const heap::Arena::Block& block, size_t size, ObjectHeader header) {
  const ByteRange range = ByteRange::sized(block.address, block.size);
  const heap::Unfinished unfinished(range.begin);
  if (!block.is_fresh) heap::clear_block(range, commit::clear_in_segment);
  if (header.id != 0) *at<ObjectHeader>(range.begin) = header;
  heap::write_canary(range, size);
}

bool Metadata::deallocate(Address block) {
  const ByteRange range = ByteRange::sized(block, arena_.size_of(block));
  heap::guarded_size(range);
  begin_change();
  commit::drop_proxies(range);
  const heap::Unfinished unfinished(range.begin);
  heap::give_up_changes(range);
  heap::observers.of_blocks.notify(&heap::BlockObserver::freed_in_segment, segment_,
                                   block - arena_.metadata().begin);
  const size_t freed_bytes = arena_.deallocate(block);
  if (!heap::guards.zeroes_freed) {
    arenas[segment_].idle_bytes += freed_bytes;
    return true;
  }
  if (freed_bytes != 0) {
    commit::discard_in_segment(ByteRange::sized(align_down(block, heap::kSpanSize), freed_bytes));
    return false;
  }
  std::memset(at(block), 0, range.size());
  *at<uint64_t>(range.end - heap::kTrailerSize) = heap::freed_word(range);
  return true;
}

bool Metadata::has_much_idle(SegmentId segment) { return arenas[segment].idle_bytes >= kMiB; }

void Metadata::give_back() {
  if (commit::in_region()) return;
  commit::acquire(key_of_metadata(segment_));
  commit::end_unlocked_writes();
  if (commit::depends_on_open_region()) return;
  arena_.for_each_free_extent(commit::discard_in_segment);
  arenas[segment_].idle_bytes = 0;
}

}  // namespace nv::spaces

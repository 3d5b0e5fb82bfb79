#include "features/ordinary/blocks.h"

#include "commit/working_copy.h"
#include "features/ordinary/ordinary.h"
#include "features/ordinary/tools/tool.h"
#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/names.h"
#include "heap/observers.h"
#include "heap/thread_heap.h"
#include "heap/validator.h"

namespace nv::ordinary {
namespace {

// Enough that no tool takes an overflow for an access near the next block.
constexpr size_t kRedZoneSize = 32;
constexpr size_t kQuarantineSize = 64 * kMiB;
constexpr size_t kMostQuarantined = 256 * kKiB;

ByteRange object_in(ByteRange block, bool is_guarded) {
  const std::optional<size_t> size = is_guarded ? heap::read_size(block, heap::ReadInPlace()) : std::nullopt;
  return ByteRange::sized(block.begin, size.value_or(block.size()));
}

class Blocks final : public heap::BlockObserver {
 public:
  struct Freed {
    ByteRange block;
    const void* caller;
  };

  void forbid_new_memory() {
    const Address end = commit::used_part(store::kHeapArea).end;
    if (end > known_end_) tool->forbid({std::exchange(known_end_, end), end});
  }

  const Freed* find_freed(Address address) const {
    for (size_t next = first_; next != end_; ++next) {
      if (queued(next).block.contains(address)) return &queued(next);
    }
    return nullptr;
  }

  Address shown_end = heap::kHeapRange.begin;  // Of the blocks from earlier runs.

 private:
  bool forbids_growth(Address end) override {
    store::AreaSizes sizes{};
    sizes[store::kHeapArea] = end - heap::kHeapRange.begin;
    store::Error error;
    if (tool->admits(sizes, error)) return false;
    os::warn(error.message);
    return true;
  }

  void allocated(ByteRange block, size_t size) override {
    forbid_new_memory();
    tool->allocated(block, ByteRange::sized(block.begin, size));
  }
  void freed(ByteRange block) override { tool->freed(block); }

  // The metadata already calls these blocks free, so none leaks. One that is too large would only flush the
  // others out.
  bool keeps(ByteRange block) override {
    if (block.size() > kQuarantineSize || !queue_.reserve(std::min(end_ + 1, kMostQuarantined))) return false;
    for (; bytes_ + block.size() > kQuarantineSize || end_ - first_ == kMostQuarantined; ++first_) {
      bytes_ -= queued(first_).block.size();
      heap::reuse_block(queued(first_).block);
    }
    queued(end_++) = {block, caller_of_turn()};
    bytes_ += block.size();
    return true;
  }

  Freed& queued(size_t number) const { return queue_[number % kMostQuarantined]; }

  Address known_end_ = heap::kHeapRange.begin;
  heap::VolatileTable<Freed, kQuarantineTable> queue_;
  size_t first_ = 0;
  size_t end_ = 0;
  size_t bytes_ = 0;
};
NV_SHARED_STATE(Blocks, blocks, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void watch_blocks() {
  heap::guards.least_slack = kRedZoneSize;
  heap::observers.of_blocks.add(blocks);
}

void for_each_block(void (*visit)(ByteRange, ByteRange)) {
  const auto show = [&](ByteRange block, heap::Mark mark) {
    if (!mark.is_free()) visit(block, object_in(block, mark.is_guarded()));
  };
  for (heap::SpanIndex span = 0; span < heap::span_count(); span += heap::record_of(span).spans()) {
    const heap::SpanRecord record = heap::record_of(span);
    const ByteRange bytes = heap::bytes_of({span, record.spans()});
    if (record.kind == heap::SpanKind::kLarge) show(bytes, record.mark);
    if (record.kind != heap::SpanKind::kSlab) continue;
    const heap::SizeClass& shape = heap::kClasses[record.size_class];
    for (size_t i = 0; i < shape.count; ++i)
      show(ByteRange::sized(shape.block_in(bytes.begin, i), shape.size),
           at<const heap::Mark>(bytes.begin)[i]);
  }
}

void show_stored_blocks() {
  blocks.forbid_new_memory();
  blocks.shown_end = heap::kHeapRange.begin;
  for_each_block([](ByteRange block, ByteRange object) {
    tool->was_freed({std::exchange(blocks.shown_end, block.end), block.begin});
    tool->was_allocated(block, object);
  });
  tool->was_freed({blocks.shown_end, heap::address_of_span(heap::span_count())});
}

const void* describe_block(Address address, os::Text& text) {
  text.add(os::Hex{address}, " is ");
  if (const Blocks::Freed* freed = blocks.find_freed(address)) {
    text.add("byte ", address - freed->block.begin, " of a persistent block that was freed");
    return freed->caller;
  }
  const heap::Spot spot = heap::spot_at({}, address);
  if (spot.kind != heap::Spot::kLive) {
    text.add("in persistent memory that is not allocated. It may have been freed in an earlier run");
    return nullptr;
  }
  const ByteRange object = object_in(spot.range, spot.is_guarded);
  text.add("byte ", address - object.begin, " of the persistent object ");
  if (heap::quote_name(object.begin, false, text)) text.add(" ");
  text.add("at ", os::Hex{object.begin}, ", which has ", object.size());
  return nullptr;
}

}  // namespace nv::ordinary

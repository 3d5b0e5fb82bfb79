#include "heap/heap.h"

#include "commit/regions/lock_proxies.h"
#include "commit/validator.h"
#include "heap/guards.h"
#include "heap/journal.h"
#include "heap/malloc_zones.h"
#include "heap/name_index.h"
#include "heap/names.h"
#include "heap/observers.h"
#include "heap/thread_heap.h"
#include "os/text.h"

namespace nv::heap {

NV_SHARED_STATE(Observers, observers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(os::Observers<MallocZone>, malloc_zones, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(MallocZone*, current_zone, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

[[gnu::always_inline]] inline bool is_withheld(ByteRange block) {
  return is_observed() && observers.of_blocks.any(&BlockObserver::withholds, block);
}

Mark mark_for(const Request& request) { return Mark::of(request.state, guards.least_slack != 0, owners.own); }

// Zeros that are stored over zeros would be logged like any other bytes.
bool is_known_clear(ByteRange block) {
  return block.size() >= 512 && block.size() <= kLargestSmall && os::is_zero(at(block.begin), block.size());
}

// The metadata comes first: a fault may publish what has been written, and that must not look like a stray
// write.
void* prepare(ByteRange block, size_t size, bool must_clear) {
  const Unfinished unfinished(block.begin);
  if (must_clear && !is_known_clear(block)) clear_block(block, os::clear_pages);
  if (guards.least_slack != 0) write_canary(block, size);
  if (is_observed()) observers.of_blocks.notify(&BlockObserver::allocated, block, size);
  return at(block.begin);
}

void* allocate_large(const Request& request, size_t size) {
  if (request.alignment > kGiB || !may_take(request.size)) return nullptr;
  const uint32_t length = spans_for(size);
  for (;;) {
    const auto [extent, dirty] = take_large(length, spans_for(request.alignment), request.zeroed);
    if (extent.length == 0) return nullptr;
    if (is_withheld(bytes_of(extent))) continue;
    write_metadata(record_of(extent.first), {SpanKind::kLarge, 0, mark_for(request), 0, length});
    journal.note({Step::kTookLarge, length, address_of_span(extent.first)});
    return prepare(bytes_of(extent), request.size, request.zeroed && dirty);
  }
}

[[noreturn]] void refuse_pointer(const void* block) {
  os::fatal(os::Hex{address_of(block)}, " is not a live block of persistent memory: was it freed twice?");
}

// Null for a large block.
const SizeClass* shape_of(const void* block) {
  const SpanIndex span = span_of(address_of(block));
  if (!owns(block) || span >= span_count()) refuse_pointer(block);
  return shape_of_slab(span);
}

Mark& mark_of(const void* block, const SizeClass* shape) {
  return shape != nullptr ? *at<Mark>(shape->mark_of(address_of(block)))
                          : record_of(span_of(address_of(block))).mark;
}

[[gnu::always_inline]] inline Block describe(const void* block, const SizeClass* shape) {
  const size_t offset = address_of(block) % kSpanSize;
  size_t capacity = 0;
  if (shape == nullptr) {
    const SpanRecord record = record_of(span_of(address_of(block)));
    if (offset == 0 && record.kind == SpanKind::kLarge) capacity = record.length * kSpanSize;
  } else if (shape->starts_block(offset)) {
    capacity = shape->size;
  }
  const Mark mark = capacity != 0 ? mark_of(block, shape) : Mark{};
  if (mark.is_free()) refuse_pointer(block);
  return {mark.is_guarded() ? guarded_size(ByteRange::sized(address_of(block), capacity)) : capacity,
          mark.state(), capacity};
}

size_t slack_for(const Block& block) {
  return block.size != block.capacity ? std::max(guards.least_slack, kTrailerSize) : 0;
}

// What lies beyond the object in an unguarded block is kept zero, since its size is not known.
bool resize_in_place(void* block, const Block& old, size_t size, bool zeroed) {
  if (size > old.capacity - slack_for(old) || is_observed()) return false;
  const ByteRange range = ByteRange::sized(address_of(block), old.capacity);
  const Unfinished unfinished(range.begin);
  const ByteRange between{range.begin + std::min(size, old.size), range.begin + std::max(size, old.size)};
  // A large block without a canary seems to shrink each time that it grows into its room.
  const bool has_shrunk = size < old.size && (old.size != old.capacity || old.capacity <= kLargestSmall);
  if (zeroed) {
    std::memset(at(between.begin), 0, between.size());
  } else if (guards.leaves_no_remains && has_shrunk) {
    commit::clear_in_heap(between);
  }
  if (old.size != old.capacity) write_canary(range, size);
  return true;
}

// The old block stays allocated, only to be freed.
void* move_block(void* block, size_t old_size, const Request& request) {
  void* moved = allocate(request);
  if (moved == nullptr) return nullptr;
  if (owners.last != store::kNoOwner) set_owner(moved, owner_of(block));
  const size_t kept = std::min(old_size, request.size);
  // A large block may be mostly untouched, and should stay so.
  for (size_t offset = 0; offset < kept; offset += kPageSize) {
    const size_t size = std::min(kept - offset, kPageSize);
    const std::byte* from = static_cast<std::byte*>(block) + offset;
    if (!request.zeroed || size < kPageSize || !os::is_zero(from, size)) {
      std::memcpy(static_cast<std::byte*>(moved) + offset, from, size);
    }
  }
  // The program cannot wipe the old copy.
  if (guards.leaves_no_remains && !guards.zeroes_freed)
    commit::clear_in_heap(ByteRange::sized(address_of(block), old_size));
  return moved;
}

}  // namespace

void* allocate(const Request& request) {
  if (request.size > kHeapRange.size()) return nullptr;
  const size_t size = request.size + request.room + guards.least_slack;
  const size_t size_class = class_for(size, request.alignment);
  if (size_class == kNoClass) return allocate_large(request, size);
  const SizeClass& shape = kClasses[size_class];
  Address block = take_small(size_class);
  while (block != 0 && is_withheld(ByteRange::sized(block, shape.size))) block = take_small(size_class);
  if (block == 0) return nullptr;
  write_metadata(*at<Mark>(shape.mark_of(block)), mark_for(request));
  journal.note({Step::kTookSmall, static_cast<uint32_t>(size_class), block});
  return prepare(ByteRange::sized(block, shape.size), request.size, request.zeroed);
}

void stock(size_t size, size_t other_size) {
  const auto take = [](size_t wanted) {
    const size_t size_class = class_for(wanted + guards.least_slack, 16);
    const Address block = size_class != kNoClass ? take_small(size_class) : 0;
    return ByteRange::sized(block, block != 0 ? kClasses[size_class].size : 0);
  };
  for (const ByteRange block : {take(size), take(other_size)}) {
    if (!block.empty()) reuse_block(block);
  }
}

Block describe(const void* block) { return describe(block, shape_of(block)); }

bool is_same_fit(const Block& block, size_t size) {
  if (size > block.capacity) return false;
  size += slack_for(block);
  return block.capacity ==
         (size <= kLargestSmall ? kClasses[class_of(size)].size : spans_for(size) * kSpanSize);
}

// Once the block's changes are given up, any later one is a write to freed memory.
void deallocate(void* block) {
  const SizeClass* shape = shape_of(block);
  const Block found = describe(block, shape);
  if (found.state == BlockState::kNamed) return free_named(block);
  const ByteRange range = ByteRange::sized(address_of(block), found.capacity);
  commit::drop_proxies(range);
  const Unfinished unfinished(range.begin);
  const bool has_zeros_to_publish = give_up_changes(range);
  if (is_observed()) observers.of_blocks.notify(&BlockObserver::freed, range);
  if (shape != nullptr) {
    if (guards.zeroes_freed) std::memset(block, 0, range.size());
    write_metadata(mark_of(block, shape), Mark::of(BlockState::kFree, guards.zeroes_freed));
    const auto size_class = static_cast<uint32_t>(shape - kClasses.data());
    if (!journal.puts_off({Step::kFreedSmall, size_class, range.begin})) give_small(size_class, range.begin);
    return;
  }
  write_metadata(record_of(span_of(range.begin)), {});
  process::forget_advice(range);
  // The spans could become a slab, among whose marks the zeros would be changes that no account has.
  if (has_zeros_to_publish) commit::publish_zeroed();
  const uint32_t length = spans_for(range.size());
  if (!journal.puts_off({Step::kFreedLarge, length, range.begin})) give_large({span_of(range.begin), length});
  if (wants_early_release()) commit::settle_if_unobservable();
}

void set_state(void* block, BlockState state) {
  Mark& mark = mark_of(block, shape_of(block));
  write_metadata(mark, Mark::of(state, mark.is_guarded(), mark.owner()));
}

store::Owner owner_of(const void* block) { return mark_of(block, shape_of(block)).owner(); }

void set_owner(void* block, store::Owner owner) {
  Mark& mark = mark_of(block, shape_of(block));
  write_metadata(mark, Mark::of(mark.state(), mark.is_guarded(), owner));
}

void* reallocate(void* block, const Block& old, bool may_stay, Request request) {
  request.state = old.state;
  const bool stays = may_stay && resize_in_place(block, old, request.size, request.zeroed);
  void* resized = stays ? block : move_block(block, old.size, request);
  if (resized != nullptr && old.state == BlockState::kNamed) {
    replace_named(block, resized, request.size);
  } else if (resized != nullptr && !stays) {
    deallocate(block);
  }
  return resized;
}

void refuse_metadata(const char* what, Address address) {
  os::fatal("the store ", commit::store_path(), " is damaged: ", what, os::Hex{address},
            " is invalid. See nvthreads check");
}

void follow_records(ByteRange pages) {
  if (!kNameRange.contains(pages.begin)) return follow_spans(pages);
  name_index.follow((pages.begin - kNameRange.begin) / sizeof(NameRecord), pages.size() / sizeof(NameRecord));
}

void recover(const store::AreaSizes& sizes) {
  recover_free_lists(sizes);
  name_index.recover(sizes[store::kNameArea] / sizeof(NameRecord));
}

}  // namespace nv::heap

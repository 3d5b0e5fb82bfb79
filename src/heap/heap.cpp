#include "heap/heap.h"

#include "commit/shadows.h"
#include "heap/journal.h"
#include "heap/names.h"
#include "heap/slabs.h"
#include "heap/thread_cache.h"
#include "os/text.h"

namespace nv::heap {
namespace {

size_t spans_for(size_t size) { return (size + kSpanSize - 1) / kSpanSize; }

void* allocate_large(const Request& request) {
  if (request.size > kHeapRange.size() || request.alignment > kGiB) return nullptr;
  const auto length = static_cast<uint32_t>(std::max<size_t>(spans_for(request.size), 1));
  const auto [extent, dirty] = take_large(length, spans_for(request.alignment), request.zeroed);
  if (extent.length == 0) return nullptr;
  const ByteRange bytes = extent.bytes();
  if (request.zeroed && dirty) os::clear_pages(bytes);
  record_of(extent.first) = {SpanKind::kLarge, 0, request.state, 0, length};
  journal.note({Step::kTookLarge, length, bytes.begin});
  return at(bytes.begin);
}

[[noreturn]] void refuse_pointer(const void* block) {
  os::fatal(os::Hex{address_of(block)}, " is not a live block of persistent memory: was it freed twice?");
}

// Null for a large block.
const SizeClass* shape_of(const void* block) {
  const SpanIndex span = span_of(address_of(block));
  if (!owns(block) || span >= span_count.load(std::memory_order_relaxed)) refuse_pointer(block);
  const Use use = span_info[span].use.load(std::memory_order_acquire);
  if (use == Use::kUnreadSlab) read_slab(span);
  return use == Use::kSlab || use == Use::kUnreadSlab ? &kClasses[span_info[span].size_class] : nullptr;
}

Block describe(const void* block, const SizeClass* shape) {
  const size_t offset = address_of(block) % kSpanSize;
  Block found{};
  if (shape == nullptr) {
    const SpanRecord record = record_of(span_of(address_of(block)));
    if (offset == 0 && record.kind == SpanKind::kLarge) found = {record.length * kSpanSize, record.state};
  } else if (offset >= shape->first &&
             shape->first + size_t{shape->index_at(offset)} * shape->size == offset) {
    found = {shape->size, state_of(address_of(block), *shape)};
  }
  if (found.state == BlockState::kFree) refuse_pointer(block);
  return found;
}

}  // namespace

void* allocate(const Request& request) {
  const size_t size_class = class_for(request.size, request.alignment);
  if (size_class == kClassCount) return allocate_large(request);
  const Address block = take_small(size_class);
  if (block == 0) return nullptr;
  state_of(block, kClasses[size_class]) = request.state;
  journal.note({Step::kTookSmall, static_cast<uint32_t>(size_class), block});
  if (request.zeroed) std::memset(at(block), 0, kClasses[size_class].size);
  return at(block);
}

Block describe(const void* block) { return describe(block, shape_of(block)); }

bool is_same_fit(size_t block_size, size_t size) {
  return block_size == (size <= kLargestSmall ? kClasses[class_of(size)].size : spans_for(size) * kSpanSize);
}

void deallocate(void* block) {
  const SizeClass* shape = shape_of(block);
  const auto [size, state] = describe(block, shape);
  if (state == BlockState::kNamed) return free_named(block);
  const Address address = address_of(block);
  commit::drop_shadows(ByteRange::sized(address, size));
  if (shape != nullptr) {
    state_of(address, *shape) = BlockState::kFree;
    const auto size_class = static_cast<uint32_t>(shape - kClasses.data());
    if (!journal.puts_off({Step::kFreedSmall, size_class, address})) give_small(size_class, address);
    return;
  }
  record_of(span_of(address)) = {};
  const auto length = static_cast<uint32_t>(size / kSpanSize);
  if (!journal.puts_off({Step::kFreedLarge, length, address})) give_large({span_of(address), length});
  if (wants_early_release()) commit::settle_if_unobservable();
}

void set_state(void* block, BlockState state) {
  const SizeClass* shape = shape_of(block);
  (shape != nullptr ? state_of(address_of(block), *shape) : record_of(span_of(address_of(block))).state) =
      state;
}

void* move_block(void* block, size_t old_size, const Request& request) {
  void* moved = allocate(request);
  if (moved == nullptr) return nullptr;
  const size_t kept = std::min(old_size, request.size);
  // A large block may be mostly untouched, and should stay so.
  for (size_t offset = 0; offset < kept; offset += kPageSize) {
    const size_t size = std::min(kept - offset, kPageSize);
    const std::byte* from = static_cast<std::byte*>(block) + offset;
    if (!request.zeroed || size < kPageSize || !os::is_zero(from, size)) {
      std::memcpy(static_cast<std::byte*>(moved) + offset, from, size);
    }
  }
  return moved;
}

void refuse_books(const char* what, Address address) {
  os::fatal("the store ", commit::store_path(), " is damaged: ", what, os::Hex{address},
            " is invalid. See nvthreads check");
}

void recover(const store::AreaSizes& sizes) {
  const auto recorded = static_cast<SpanIndex>(sizes[store::kSpanArea] / sizeof(SpanRecord));
  const auto length_at = [](SpanIndex span) {
    const SpanRecord record = record_of(span);
    if (!record.is_plausible_at(span)) refuse_books("the record of the span at ", address_of_span(span));
    return record.spans();
  };
  // Beyond both the image and the last block, all is zero.
  auto count = static_cast<SpanIndex>(spans_for(sizes[store::kHeapArea]));
  for (SpanIndex span = 0; span < recorded; span += length_at(span)) {
    if (record_of(span).kind != SpanKind::kFree) count = std::max(count, span + length_at(span));
  }
  if (count != 0 && !grow_spans(count))
    os::fatal("the store is too large for this address space (see ulimit -v)");
  SpanIndex free_from = 0;
  for (SpanIndex span = 0; span < std::min(count, recorded); span += length_at(span)) {
    const SpanRecord record = record_of(span);
    if (record.kind == SpanKind::kFree) continue;
    if (record.kind == SpanKind::kSlab) add_recovered_slab(span, record.size_class);
    add_recovered_spans({free_from, span - free_from});
    free_from = span + length_at(span);
  }
  add_recovered_spans({free_from, count - free_from});
  recover_names(sizes[store::kNameArea]);
}

}  // namespace nv::heap

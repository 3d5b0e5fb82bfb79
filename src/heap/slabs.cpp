#include "heap/slabs.h"

#include "heap/guards.h"
#include "heap/spans.h"
#include "os/futex.h"

namespace nv::heap {
namespace {

struct alignas(64) ClassPool {
  os::Lock lock;
  SpanList partly_free;
  SpanList unread;
};

constinit std::array<ClassPool, kClassCount> pools{};

void add_free_block(ClassPool& pool, SpanIndex span, size_t index) {
  free_bits[span][index / 64] |= uint64_t{1} << (index % 64);
  if (span_info[span].free_blocks++ == 0) pool.partly_free.push(span);
}

void read_unread(ClassPool& pool, SpanIndex span) {
  pool.unread.remove(span);
  const std::span marks(at<const Mark>(address_of_span(span)), kClasses[span_info[span].size_class].count);
  for (size_t index = 0; index < marks.size(); ++index) {
    if (marks[index].is_free()) add_free_block(pool, span, index);
  }
  span_info[span].use = Use::kSlab;
}

}  // namespace

void write_empty_slab(SpanIndex span, size_t size_class, bool dirty) {
  write_metadata(record_of(span), {SpanKind::kSlab, static_cast<uint8_t>(size_class), {}, 0, 0});
  if (dirty)
    write_metadata(ByteRange::sized(address_of_span(span), align_up(kClasses[size_class].count, 8)), nullptr);
}

void add_recovered_slab(SpanIndex span, size_t size_class) {
  span_info[span].use = Use::kUnreadSlab;
  span_info[span].size_class = static_cast<uint8_t>(size_class);
  pools[size_class].unread.push(span);
}

void read_slab(SpanIndex span) {
  ClassPool& pool = pools[span_info[span].size_class];
  const os::Locked locked(pool.lock);
  if (span_info[span].use == Use::kUnreadSlab) read_unread(pool, span);
}

size_t take_blocks(size_t size_class, std::span<Address> blocks) {
  ClassPool& pool = pools[size_class];
  const os::Locked locked(pool.lock);
  // Reading a slab loads it, so a search through full ones is cut short rather than load the whole image.
  constexpr int kMostReads = 16;
  for (int reads = 0; pool.partly_free.empty() && !pool.unread.empty() && reads < kMostReads; ++reads) {
    read_unread(pool, pool.unread.front());
  }
  if (pool.partly_free.empty()) return 0;
  const SpanIndex span = pool.partly_free.front();
  const SizeClass& shape = kClasses[size_class];
  const size_t count = std::min<size_t>(blocks.size(), span_info[span].free_blocks);
  // The lowest block goes last, to be used first.
  for (size_t left = count, word = 0; left != 0; ++word) {
    for (uint64_t& bits = free_bits[span][word]; bits != 0 && left != 0; bits &= bits - 1) {
      blocks[--left] =
          address_of_span(span) + shape.first + (word * 64 + std::countr_zero(bits)) * shape.size;
    }
  }
  if ((span_info[span].free_blocks -= count) == 0) pool.partly_free.remove(span);
  return count;
}

void give_blocks(size_t size_class, std::span<const Address> blocks, void (*retire)(SpanIndex)) {
  ClassPool& pool = pools[size_class];
  const SizeClass& shape = kClasses[size_class];
  const os::Locked locked(pool.lock);
  for (const Address block : blocks) {
    const SpanIndex span = span_of(block);
    SpanInfo& info = span_info[span];
    add_free_block(pool, span, shape.index_at(block % kSpanSize));
    // The last one stays, so that one block coming and going does not make and retire a slab each time.
    if (info.free_blocks < shape.count || (info.next == 0 && info.previous == 0)) continue;
    pool.partly_free.remove(span);
    info.free_blocks = 0;
    info.use = Use::kOther;
    free_bits[span].fill(0);
    retire(span);
  }
}

}  // namespace nv::heap

#include "tool/census.h"

#include <cstring>

#include "heap/layout.h"

namespace nv::tool {
namespace {

using heap::BlockState;

// Reads ranges of a snapshot. After a failure it gives zeros.
class Reader {
 public:
  Reader(const store::Snapshot& snapshot, store::Error& error) : snapshot_(snapshot), error_(error) {}

  void read(Address address, void* to, size_t size) {
    for (size_t done = 0; done < size;) {
      const size_t offset = (address + done) % kPageSize;
      const size_t piece = std::min(size - done, kPageSize - offset);
      const store::PageIndex index = store::page_of(address + done);
      if (std::exchange(index_, index) != index && ok_) ok_ = snapshot_.read(index, page_, error_);
      if (!ok_) page_.fill(0);
      std::memcpy(static_cast<char*>(to) + done, reinterpret_cast<const char*>(&page_) + offset, piece);
      done += piece;
    }
  }
  template <class T>
  T read(Address address) {
    T value{};
    read(address, &value, sizeof value);
    return value;
  }
  bool ok() const { return ok_; }

 private:
  const store::Snapshot& snapshot_;
  store::Error& error_;
  store::PageIndex index_ = UINT32_MAX;
  store::Page page_{};
  bool ok_ = true;
};

void count_block(BlockState state, uint64_t size, Census& census) {
  if (state != BlockState::kAnonymous && state != BlockState::kNamed) return;
  ++census.blocks;
  census.block_bytes += size;
}

void count_blocks(size_t span_count, Reader& books, Reader& heap, Census& census) {
  for (size_t span = 0; span < span_count; ++span) {
    const auto record = books.read<heap::SpanRecord>(heap::address_of_record(span));
    if (record.kind == heap::SpanKind::kLarge)
      count_block(record.state, record.length * heap::kSpanSize, census);
    if (record.kind != heap::SpanKind::kSlab || record.size_class >= heap::kClassCount) continue;
    const heap::SizeClass& shape = heap::kClasses[record.size_class];
    std::vector<BlockState> states(shape.count);
    heap.read(heap::address_of_span(span), states.data(), states.size());
    for (const BlockState state : states) count_block(state, shape.size, census);
  }
}

void list_names(size_t area_size, Reader& books, Reader& heap, Census& census) {
  for (size_t offset = 0; offset < area_size; offset += sizeof(heap::NameRecord)) {
    const auto record = books.read<heap::NameRecord>(heap::kNameRange.begin + offset);
    if (record.object == 0) continue;
    std::string name(record.length, '?');
    Address text = 0;
    std::memcpy(&text, record.text, sizeof text);
    if (name.size() <= heap::NameRecord::kInline) {
      name.assign(record.text, name.size());
    } else if (heap::kHeapRange.contains(text)) {
      heap.read(text, name.data(), name.size());
    }
    census.objects.push_back({name, record.size, record.object});
  }
  std::ranges::sort(census.objects, {}, &NamedObject::name);
}

}  // namespace

bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error) {
  Reader books(snapshot, error);
  Reader heap(snapshot, error);
  count_blocks(snapshot.area_sizes()[store::kSpanArea] / sizeof(heap::SpanRecord), books, heap, census);
  list_names(snapshot.area_sizes()[store::kNameArea], books, heap, census);
  return books.ok() && heap.ok();
}

}  // namespace nv::tool

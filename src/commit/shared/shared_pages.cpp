#include "commit/shared/shared_pages.h"

#include "commit/observer.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/shared/saved_chunks.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr uint8_t kDirty = 1;   // Since the last snapshot.
constexpr uint8_t kFrozen = 2;  // The commit needs what it held at the snapshot.
constexpr uint8_t kSaved = 4;   // That is a SavedChunk.
// It held no block at a snapshot, and was not read. The first snapshot that finds a block there
// reads it, written or not, so that the store has every block as the program can see it.
constexpr uint8_t kOwed = 8;

struct Chunks {
  std::array<std::atomic<uint8_t>, store::kSpaceSize / kChunkSize> states{};
  std::array<os::Lock, 64> locks{};
  std::atomic<uint32_t> snapshots{0};
  std::atomic<bool> unprotected{false};

  void clean() {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      const ByteRange used = used_part(area);
      for (Address chunk = used.begin; chunk < used.end; chunk += kChunkSize) states[chunk_number(chunk)] = 0;
    }
    for (os::Lock& lock : locks) lock.reset();
    snapshots = 0;
    unprotected = false;
  }
};
NV_SHARED_STATE(Chunks, chunks, /*fork=*/&Chunks::clean, /*resume=*/os::kKept);

bool is_extent(Address chunk) { return store::is_in_extent(store::page_of(chunk)); }
std::atomic<uint8_t>& state_of(Address chunk) {
  static_assert(kChunkSize == kExtentSize);
  return is_extent(chunk) ? extent_holding(store::page_of(chunk)).chunk_state
                          : chunks.states[chunk_number(chunk)];
}
os::Lock& lock_of(Address chunk) { return chunks.locks[chunk_number(chunk) % chunks.locks.size()]; }

// In a segment, these are offsets.
std::array<ByteRange, 2> metadata_on(Address chunk) {
  if (!is_extent(chunk)) return validator->metadata_on({}, chunk);
  const Extent& extent = extent_holding(store::page_of(chunk));
  if (extent.segment == 0) return {};
  const Segment& segment = segment_entry(extent.segment);
  return validator->metadata_on({extent.segment, {0, segment.size}, segment.metadata_size}, extent.offset());
}

// Chunks that need no metadata go last, since any of them may be some.
void freeze_metadata(os::Array<Address>& frozen) {
  const auto needs_some = [](Address chunk) { return !metadata_on(chunk)[0].empty(); };
  const size_t count = std::partition(frozen.begin(), frozen.end(), needs_some) - frozen.begin();
  const auto add = [&](Address chunk) {
    if (state_of(chunk).exchange(kFrozen) != kFrozen) frozen.push_back(chunk);
  };
  const auto add_extent = [&](ExtentIndex extent, ByteRange /*part*/) {
    load_extent(extent);
    add(store::range_of_extent(extent).begin);
  };
  ByteRange of_heap;
  for (size_t i = 0; i < count; ++i) {
    if (!is_extent(frozen[i])) {
      of_heap = metadata_on(frozen[i])[0];
      continue;
    }
    const SegmentId segment = extent_holding(store::page_of(frozen[i])).segment;
    for (const ByteRange offsets : metadata_on(frozen[i])) for_each_extent(segment, offsets, add_extent);
  }
  if (!of_heap.empty()) of_heap = of_heap & used_part(store::area_of(of_heap.begin));
  for (Address chunk = of_heap.begin; chunk < of_heap.end; chunk += kChunkSize) {
    load_range({chunk, chunk + 1});
    add(chunk);
  }
  std::sort(frozen.begin(), frozen.begin() + count);
  std::sort(frozen.begin() + count, frozen.end());
}

// What the allocator's metadata says is free, while the world is stopped. With names, freed memory is zeroed
// instead, and the validator must see whether it still is.
class FreeMemory {
 public:
  FreeMemory() {
    if (options.has_names) return;
    load_range(used_part(store::kSpanArea));
    observers.notify(&Observer::list_free_memory, ranges_);
  }

  // Ask in ascending order.
  bool has(Address chunk) {
    while (next_ < ranges_.size() && ranges_[next_].end < chunk + kChunkSize) ++next_;
    return next_ < ranges_.size() && ranges_[next_].begin <= chunk;
  }

 private:
  os::ScopedArray<ByteRange> ranges_;
  size_t next_ = 0;
};

}  // namespace

void mark_dirty(ByteRange range) {
  note_write();
  mark_dirty_for_others(range);
}

void mark_dirty_for_others(ByteRange range) {
  range = whole_chunks(range);
  for (Address chunk = range.begin; chunk < range.end; chunk += kChunkSize) {
    std::atomic<uint8_t>& state = state_of(chunk);
    if (state == kDirty || (!is_extent(chunk) && !may_write(chunk))) continue;
    const os::Locked locked(lock_of(chunk));
    const bool must_save = (state & (kFrozen | kSaved)) == kFrozen;
    if (must_save) save_chunk(chunk);
    state = (state & ~kOwed) | kDirty | (must_save ? kSaved : 0);
  }
}

bool is_dirty(Address address) { return (state_of(address) & kDirty) != 0; }

uint32_t count_snapshots() { return chunks.snapshots; }

void note_unprotected() { chunks.unprotected = true; }

bool is_protecting() { return !chunks.unprotected; }

size_t count_outside_chunks() {
  size_t count = 0;
  for (const WriteObserver* observer : write_observers) count += observer->count_outside_chunks();
  return count;
}

size_t count_dirty_chunks(size_t most) {
  size_t count = count_outside_chunks();
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    for (Address chunk = used.begin; chunk < used.end && count < most; chunk += kChunkSize) {
      count += (chunks.unprotected && !is_extent(chunk)) || (state_of(chunk) & kDirty) != 0 ? 1 : 0;
    }
  }
  return count;
}

void freeze_chunks(os::Array<Address>& frozen, os::Array<Address>& vacant) {
  ++chunks.snapshots;
  FreeMemory free;
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    ByteRange data;
    for (Address chunk = used.begin; chunk < used.end; chunk += kChunkSize) {
      // A hole has not been written, unless it was made by a discard, which marks it.
      if (chunks.unprotected && !is_extent(chunk) && data.end <= offset_of(chunk)) {
        data = working_file->next_data({offset_of(chunk), offset_of(used.end)});
        if (data.empty()) data = {offset_of(used.end), offset_of(used.end)};
      }
      const bool may_be_written = data.overlaps(ByteRange::sized(offset_of(chunk), kChunkSize));
      if (!may_be_written && state_of(chunk) == 0) continue;
      if (!free.has(chunk)) {
        state_of(chunk) = kFrozen;
        frozen.push_back(chunk);
      } else if (state_of(chunk).exchange(kOwed) != kOwed) {
        vacant.push_back(chunk);
      }
    }
  }
  if (validator != nullptr) freeze_metadata(frozen);
}

bool peek_frozen(ByteRange range, void* to) {
  const Address chunk = align_down(range.begin, kChunkSize);
  const os::Locked locked(lock_of(chunk));
  const uint8_t state = state_of(chunk);
  if ((state & kFrozen) == 0) return false;
  if ((state & kSaved) != 0) return SavedChunk(chunk).read({range.begin - chunk, range.end - chunk}, to) == 0;
  return working_file->read_padded(to, range.size(), file_offsets_of(range).begin) == 0;
}

bool read_frozen(Address chunk, std::span<Page, kChunkPages> pages, bool may_skip) {
  const os::Locked locked(lock_of(chunk));
  if ((state_of(chunk).fetch_and(kDirty) & kSaved) != 0) {
    const SavedChunk saved(chunk);
    if (may_skip && saved.is_zero()) return false;
    check_copying(saved.read({0, kChunkSize}, pages.data()));
    saved.drop();
    return true;
  }
  const ByteRange offsets = file_offsets_of(ByteRange::sized(chunk, kChunkSize));
  if (may_skip && working_file->from_next_data(offsets).empty()) return false;
  check_copying(working_file->read_padded(pages.data(), kChunkSize, offsets.begin));
  return true;
}

}  // namespace nv::commit

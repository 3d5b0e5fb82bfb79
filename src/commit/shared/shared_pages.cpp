#include "commit/shared/shared_pages.h"

#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr uint8_t kDirty = 1;   // Since the last snapshot.
constexpr uint8_t kFrozen = 2;  // The commit needs what it held at the snapshot.
constexpr uint8_t kSaved = 4;   // That is at kSavedPagesOffset.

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

// Reading holes through a mapping would fill them, and the thread may have none of an extent.
void save(Address chunk) {
  const ByteRange offsets = ByteRange::sized(file_offset_of(store::page_of(chunk)), kChunkSize);
  for_each_working_data(offsets, [&](ByteRange data) {
    std::array<Page, 8> copy;
    for (size_t offset = data.begin; offset < data.end; offset += sizeof copy) {
      const size_t size = std::min(sizeof copy, data.end - offset);
      check_copying(working_file->read_padded(&copy, size, offset));
      if (!os::is_zero(&copy, size))
        check_copying(working_file->write_at(
            &copy, size, kSavedPagesOffset + offset_of(chunk) + (offset - offsets.begin)));
    }
    // The thread may have no right to see them.
    if (!has_secrets()) return;
    explicit_bzero(&copy, sizeof copy);
    os::clear_vector_registers();
  });
}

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

size_t frozen_offset_of(Address chunk, uint8_t state) {
  return (state & kSaved) != 0 ? kSavedPagesOffset + offset_of(chunk) : file_offset_of(store::page_of(chunk));
}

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
    if (must_save) save(chunk);
    state |= kDirty | (must_save ? kSaved : 0);
  }
}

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

void freeze_chunks(os::Array<Address>& frozen) {
  ++chunks.snapshots;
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
      state_of(chunk) = kFrozen;
      frozen.push_back(chunk);
    }
  }
  if (validator != nullptr) freeze_metadata(frozen);
}

bool peek_frozen(ByteRange range, void* to) {
  const Address chunk = align_down(range.begin, kChunkSize);
  const os::Locked locked(lock_of(chunk));
  const uint8_t state = state_of(chunk);
  return (state & kFrozen) != 0 &&
         working_file->read_padded(to, range.size(),
                                   frozen_offset_of(chunk, state) + (range.begin - chunk)) == 0;
}

bool read_frozen(Address chunk, std::span<Page, kChunkPages> pages, bool may_skip) {
  const os::Locked locked(lock_of(chunk));
  const uint8_t state = state_of(chunk).fetch_and(kDirty);
  const size_t offset = frozen_offset_of(chunk, state);
  const ByteRange offsets = ByteRange::sized(offset, kChunkSize);
  if (may_skip && working_file->from_next_data(offsets).empty()) return false;
  check_copying(working_file->read_padded(pages.data(), kChunkSize, offset));
  if ((state & kSaved) != 0) working_file->zero(offsets);
  return true;
}

}  // namespace nv::commit

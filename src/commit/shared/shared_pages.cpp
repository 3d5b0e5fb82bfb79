#include "commit/shared/shared_pages.h"

#include <sys/mman.h>

#include "commit/files/loans.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/shared/writers.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr uint8_t kDirty = 1;   // Since the last snapshot.
constexpr uint8_t kFrozen = 2;  // The commit needs what it held at the snapshot.
constexpr uint8_t kSaved = 4;   // That is at kSavedPagesOffset.
// Each chunk opened apart from its neighbours is a mapping, and vm.max_map_count is about 65,000.
constexpr size_t kMostOpenings = 8192;

constinit std::atomic<uint8_t> chunks[store::kSpaceSize / kChunkSize] = {};
constinit os::Lock chunk_locks[64];
constinit std::atomic<uint32_t> snapshots{0};
constinit std::atomic<bool> unprotected{false};

struct View {
  uint32_t snapshot = 0;
  bool unprotected = false;
  size_t openings = 0;
  // Some of the chunks that are open, so that a system call on one of them needs no mprotect.
  std::array<Address, 128> recent{};
  std::array<ByteRange, 8> buffers{};
  size_t buffer_count = 0;
  bool buffers_unknown = false;
};
NV_PER_THREAD View view;

size_t chunk_number(Address address) { return offset_of(address) / kChunkSize; }
bool is_extent(Address chunk) { return store::is_in_extent(store::page_of(chunk)); }
std::atomic<uint8_t>& state_of(Address chunk) {
  static_assert(kChunkSize == kExtentSize);
  return is_extent(chunk) ? extent_holding(store::page_of(chunk)).chunk_state : chunks[chunk_number(chunk)];
}
os::Lock& lock_of(Address chunk) { return chunk_locks[chunk_number(chunk) % std::size(chunk_locks)]; }
ByteRange whole_chunks(ByteRange range) {
  return {align_down(range.begin, kChunkSize), align_up(range.end, kChunkSize)};
}

void check(long result) {
  if (os::failed(result)) os::fatal("cannot copy persistent memory: ", os::Errno{result});
}

// Reading holes through a mapping would fill them, and the thread may have none of an extent.
void save(Address chunk) {
  const ByteRange offsets = ByteRange::sized(file_offset_of(store::page_of(chunk)), kChunkSize);
  for_each_working_data(offsets, [&](ByteRange data) {
    std::array<Page, 8> copy;
    for (size_t offset = data.begin; offset < data.end; offset += sizeof copy) {
      const size_t size = std::min(sizeof copy, data.end - offset);
      check(working_file->read_padded(&copy, size, offset));
      if (!os::is_zero(&copy, size))
        check(working_file->write_at(&copy, size,
                                     kSavedPagesOffset + offset_of(chunk) + (offset - offsets.begin)));
    }
    // The thread may have no right to see them.
    if (has_secrets) explicit_bzero(&copy, sizeof copy), os::clear_vector_registers();
  });
}

bool holds_metadata(Address chunk) {
  if (!is_extent(chunk)) return store::area_of(chunk) == store::kSpanArea;
  const Extent& extent = extent_holding(store::page_of(chunk));
  return extent.offset() < segment_table[extent.segment].metadata_size;
}

void freeze_metadata(os::Array<Address>& frozen) {
  const auto add = [&](Address chunk) {
    if (state_of(chunk).exchange(kFrozen) != kFrozen) frozen.push_back(chunk);
  };
  for (size_t i = 0, dirty = frozen.size(); i < dirty; ++i) {
    if (!is_extent(frozen[i]) || holds_metadata(frozen[i])) continue;
    const Extent& extent = extent_table[store::extent_of(store::page_of(frozen[i]))];
    if (extent.segment == 0 || store::is_file_segment(extent.segment)) continue;
    const size_t metadata =
        validator->metadata_on(extent.offset(), segment_table[extent.segment].metadata_size);
    for (const size_t offset :
         {size_t{0}, std::max(metadata, kExtentSize) - kExtentSize, metadata, metadata + kPageSize}) {
      if (const ExtentIndex found = find_extent(extent.segment, offset))
        load_extent(found), add(store::range_of_extent(found).begin);
    }
  }
  const ByteRange spans = used_part(store::kSpanArea);
  for (Address chunk = spans.begin; chunk < spans.end; chunk += kChunkSize)
    load_range({chunk, chunk + 1}), add(chunk);
  std::ranges::sort(frozen, {}, [](Address chunk) { return std::pair(holds_metadata(chunk), chunk); });
}

size_t frozen_offset_of(Address chunk, uint8_t state) {
  return (state & kSaved) != 0 ? kSavedPagesOffset + offset_of(chunk) : file_offset_of(store::page_of(chunk));
}

void open_range(ByteRange range) {
  make_readable(range);
  mark_dirty(range);
  protect(range, PROT_READ | PROT_WRITE);
  ++view.openings;
}

void open_chunks(ByteRange range) {
  if (view.unprotected) return;
  range = whole_chunks(range);
  const auto recent = [](Address chunk) -> Address& {
    return view.recent[chunk_number(chunk) % view.recent.size()];
  };
  while (!range.empty() && recent(range.begin) == range.begin) range.begin += kChunkSize;
  if (range.empty()) return;
  if (view.openings == kMostOpenings) {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) open_range(used_part(area));
  }
  open_range(range);
  for (Address chunk = range.begin; chunk < range.end; chunk += kChunkSize) recent(chunk) = chunk;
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

void remember_buffer(ByteRange range) {
  if (view.buffer_count < view.buffers.size()) {
    view.buffers[view.buffer_count++] = range;
  } else {
    ByteRange& last = view.buffers.back();
    last = {std::min(last.begin, range.begin), std::max(last.end, range.end)};
  }
}

void shared_fault(Address address) {
  open_chunks({address, address + 1});
  populate_if_filling(address);
}

// A thread that has filled memory up to this chunk, from either side, will fill it too. One call then does
// the work of 64 faults, from Linux 5.14.
void populate_if_filling(Address address) {
  const ByteRange chunk = whole_chunks({address, address + 1});
  const Address neighbour = address < chunk.begin + kPageSize  ? chunk.begin - kPageSize
                            : address >= chunk.end - kPageSize ? chunk.end
                                                               : 0;
  unsigned char resident = 0;
  if (neighbour != 0 && os::sys(SYS_mincore, neighbour, kPageSize, &resident) == 0 && (resident & 1) != 0)
    os::sys(SYS_madvise, chunk.begin, chunk.size(), MADV_POPULATE_WRITE);
}

void begin_shared_buffers() {
  view.buffer_count = 0;
  self.writable = view.unprotected ? space : ByteRange{};
}

void open_shared_buffer(ByteRange range, Access access) {
  if (access == Access::kRead || view.unprotected) return;
  open_chunks(range);
  remember_buffer(range);
  self.writable = range;
}

void open_all_chunks() {
  view.buffers_unknown = true;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) open_chunks(used_part(area));
}

void write_shared_word(Address address, uint64_t word) {
  mark_dirty({address, address + 1});
  check(working_file->write_at(&word, sizeof word,
                               file_offset_of(store::page_of(address)) + address % kPageSize));
}

void discard_shared(ByteRange range) {
  // An extent may have been given fingerprints without its data.
  if (is_extent(range.begin)) mark_dirty(range);
  const ByteRange offsets = ByteRange::sized(file_offset_of(store::page_of(range.begin)), range.size());
  for_each_working_data(offsets, [&](ByteRange data) {
    mark_dirty(ByteRange::sized(range.begin + (data.begin - offsets.begin), data.size()));
    working_file->zero(data);
  });
}

void adopt_shared(PageIndex first, std::span<const Page> pages) {
  mark_dirty(ByteRange::sized(store::address_of_page(first), pages.size_bytes()));
  check(working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize));
}

void resume_shared() {
  const bool is_new = std::exchange(view.snapshot, snapshots) != snapshots;
  if (is_new && segment_client != nullptr) {
    protect_segments_again();
    std::ranges::for_each(std::span(view.buffers).first(view.buffer_count), mark_dirty_in_segments);
  }
  if (view.unprotected) return;
  if (unprotected) {
    ensure_view();
    make_readable(space);
    protect(space, PROT_READ | PROT_WRITE);
    view.unprotected = true;
    return;
  }
  if (!is_new || view.openings == 0) return;
  protect_view();
  if (view.buffers_unknown) remember_buffer(space);
  for (const ByteRange& buffer : std::span(view.buffers).first(view.buffer_count)) {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      const ByteRange part = buffer & used_part(area);
      if (part.empty()) continue;
      make_readable(part);
      mark_dirty(part);
    }
  }
  view = {view.snapshot};
  self.writable = {};
}

size_t close_shared_view() {
  if (view.unprotected) return 0;
  if (segment_client != nullptr) protect_segments_again();
  const size_t openings = view.openings;
  if (openings != 0) protect_view();
  view = {view.snapshot};
  self.writable = {};
  return openings;
}

void protect_shared_view() {
  view.recent = {};
  view.unprotected ? protect(space, PROT_READ | PROT_WRITE) : protect_view();
}

void stop_protecting() {
  if (unprotected) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  // A commit that is under way must have its snapshot before writes stop being noticed.
  open_all_chunks();
  unprotected = true;
}

bool is_protecting() { return !unprotected; }

size_t count_dirty_chunks(size_t most) {
  size_t count = count_borrowers_chunks();
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    for (Address chunk = used.begin; chunk < used.end && count < most; chunk += kChunkSize) {
      count += (unprotected && !is_extent(chunk)) || (state_of(chunk) & kDirty) != 0 ? 1 : 0;
    }
  }
  return count;
}

void freeze_chunks(os::Array<Address>& frozen) {
  mark_borrowers_writes();
  ++snapshots;
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    ByteRange data;
    for (Address chunk = used.begin; chunk < used.end; chunk += kChunkSize) {
      // A hole has not been written, unless it was made by a discard, which marks it.
      if (unprotected && !is_extent(chunk) && data.end <= offset_of(chunk)) {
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
  check(working_file->read_padded(pages.data(), kChunkSize, offset));
  if ((state & kSaved) != 0) working_file->zero(offsets);
  return true;
}

void reset_shared_pages() {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = used_part(area);
    for (Address chunk = used.begin; chunk < used.end; chunk += kChunkSize) chunks[chunk_number(chunk)] = 0;
  }
  for (os::Lock& lock : chunk_locks) lock.reset();
  unprotected = false;
  view = {snapshots};
}

}  // namespace nv::commit

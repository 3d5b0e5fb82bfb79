#include "commit/shared/saved_chunks.h"

#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"

namespace nv::commit {
namespace {

// Parts that are zero are left out, so that a sparse chunk takes little memory.
constexpr size_t kPartSize = 32 * kKiB;

// The file has one for each chunk.
struct SavedEntry {
  uint32_t slot;
  uint32_t parts;  // A bit for each that the slot holds.
};

struct Slots {
  os::Lock lock;
  uint32_t used = 0;  // By this commit.
  uint32_t kept = 0;  // No memory lies beyond both.
  uint32_t free_count = 0;
  std::array<uint32_t, 1024> free{};
};
NV_SHARED_STATE(Slots, saved_slots, /*fork=*/os::kReset, /*resume=*/os::kKept);

size_t offset_of_entry(Address chunk) { return kPolicysOffset + chunk_number(chunk) * sizeof(SavedEntry); }
size_t offset_of_slot(uint32_t slot) { return kSavedPagesOffset + slot * kChunkSize; }

uint32_t take_slot() {
  const os::Locked locked(saved_slots.lock);
  return saved_slots.free_count != 0 ? saved_slots.free[--saved_slots.free_count] : saved_slots.used++;
}

}  // namespace

// Reading holes through a mapping would fill them, and the thread may have none of an extent.
void save_chunk(Address chunk) {
  const size_t start = file_offset_of(store::page_of(chunk));
  const ByteRange data = working_file->from_next_data(ByteRange::sized(start, kChunkSize));
  SavedEntry entry{};
  std::array<Page, kPartSize / kPageSize> copy;
  for (size_t offset = data.empty() ? kChunkSize : align_down(data.begin - start, kPartSize);
       offset < kChunkSize; offset += kPartSize) {
    check_copying(working_file->read_padded(&copy, kPartSize, start + offset));
    if (os::is_zero(&copy, kPartSize)) continue;
    if (entry.parts == 0) entry.slot = take_slot();
    entry.parts |= 1U << offset / kPartSize;
    check_copying(working_file->write_at(&copy, kPartSize, offset_of_slot(entry.slot) + offset));
  }
  check_copying(working_file->write_at(&entry, sizeof entry, offset_of_entry(chunk)));
  // The thread may have no right to see them.
  if (!has_secrets()) return;
  explicit_bzero(&copy, sizeof copy);
  os::clear_vector_registers();
}

SavedChunk::SavedChunk(Address chunk) {
  SavedEntry entry{};
  check_copying(working_file->read_padded(&entry, sizeof entry, offset_of_entry(chunk)));
  slot_ = entry.slot;
  parts_ = entry.parts;
}

long SavedChunk::read(ByteRange offsets, void* to) const {
  const long result = working_file->read_padded(to, offsets.size(), offset_of_slot(slot_) + offsets.begin);
  for (size_t part = 0; part < kChunkSize / kPartSize; ++part) {
    const ByteRange stale = ByteRange::sized(part * kPartSize, kPartSize) & offsets;
    if ((parts_ >> part & 1) == 0 && !stale.empty())
      std::memset(static_cast<std::byte*>(to) + (stale.begin - offsets.begin), 0, stale.size());
  }
  return result;
}

void SavedChunk::drop() const {
  const os::Locked locked(saved_slots.lock);
  if (!is_zero() && saved_slots.free_count < saved_slots.free.size())
    saved_slots.free[saved_slots.free_count++] = slot_;
}

void trim_saved_chunks() {
  const uint32_t wanted = std::max(std::exchange(saved_slots.used, 0), saved_slots.kept / 8 * 7);
  saved_slots.free_count = 0;
  working_file->zero({offset_of_slot(wanted), offset_of_slot(std::exchange(saved_slots.kept, wanted))});
}

}  // namespace nv::commit

// Which frames each vault has, and what they hold: tables that all threads share. For the files of this
// folder.
#pragma once

#include "commit/state.h"
#include "commit/segments/segments.h"

namespace nv::commit {

using store::FrameIndex;
using store::kFrameSize;

// Frame 0 is a table, so 0 can end a list.
struct Frame {
  std::atomic<VaultId> vault;
  std::atomic<uint32_t> chunk;
  std::atomic<FrameIndex> next_in_bucket;
  FrameIndex next;  // In its vault, or among the free ones.
  std::atomic<bool> is_unloaded;
  std::atomic<uint8_t> stripe;    // See shared_pages.cpp.
  std::atomic<uint8_t> reserved;  // See disk_space.cpp.

  size_t offset() const { return chunk.load(std::memory_order_relaxed) * kFrameSize; }
};

struct Vault {
  size_t size;  // 0 unless it is defined.
  size_t books_size;
  bool is_secret;
  std::atomic<uint32_t> generation;  // Counts the vaults that have had its id.
  std::atomic<FrameIndex> frames;
  uint32_t stored;  // How many of them came from an earlier run, and how many of those have yet to be loaded.
  std::atomic<uint32_t> unloaded;
};

NV_EXTERN Frame* frame_table;
NV_EXTERN Vault* vault_table;
// Twice their number, and odd while one is going. Frames change hands only then.
NV_EXTERN std::atomic<uint64_t> vaults_destroyed;

// For a page in the area of frames.
inline Frame& frame_holding(PageIndex page) { return frame_table[store::frame_of(page)]; }

constexpr size_t file_offset_of_vault(VaultId vault) { return 64 * kTiB + vault * store::kLargestVault; }
// Where the working copy's file has the page, of any area.
size_t file_offset_of(PageIndex page);

// Reserves the tables, and reads them from the image.
bool start_frames(store::Error& error);
// Maps what else the calling thread needs to work on frames.
void map_frame_parts();
void forget_frames();

// The frame for an offset in a vault, or 0.
FrameIndex find_frame(VaultId vault, size_t offset);
// The same, but it assigns one if need be. With private pages it logs that with log_word(), or with `log`.
using WordLogger = void (*)(Address, uint64_t);
FrameIndex take_frame(VaultId vault, size_t offset, WordLogger log = nullptr);
void load_frame(FrameIndex frame);
// For multiples of 64 KiB within the frame, given by their addresses in the area.
void discard_in_frame(ByteRange range);

// Calls visit(frame, its part of the offsets) for those that the vault has there.
template <class Visit>
void for_each_frame(VaultId vault, ByteRange offsets, Visit visit) {
  constexpr size_t kLongestSearch = 256 * kMiB;
  const auto visit_part = [&](FrameIndex frame) {
    const ByteRange part = ByteRange::sized(frame_table[frame].offset(), kFrameSize) & offsets;
    if (!part.empty()) visit(frame, part);
  };
  if (offsets.size() > kLongestSearch) {
    for (FrameIndex frame = vault_table[vault].frames; frame != 0; frame = frame_table[frame].next)
      visit_part(frame);
    return;
  }
  for (size_t offset = align_down(offsets.begin, kFrameSize); offset < offsets.end; offset += kFrameSize) {
    if (const FrameIndex frame = find_frame(vault, offset)) visit_part(frame);
  }
}

inline void load_frames(VaultId vault, ByteRange offsets) {
  for_each_frame(vault, offsets, [](FrameIndex frame, ByteRange /*part*/) { load_frame(frame); });
}

// The addresses in the area of offsets that lie in the frame.
inline ByteRange in_area(FrameIndex frame, ByteRange offsets) {
  return ByteRange::sized(store::range_of_frame(frame).begin + offsets.begin % kFrameSize, offsets.size());
}

}  // namespace nv::commit

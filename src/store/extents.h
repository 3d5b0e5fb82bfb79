// The `frames` area, which holds vaults: memories that have no addresses of their own, such as spaces and
// pools.
//
// A vault is sparse, and is given a frame for each chunk of it that has ever been written. The first of every
// kFramesPerTable frames is a table, which says whose each of them is.
#pragma once

#include "store/format.h"

namespace nv::store {

// Never 0.
using VaultId = uint32_t;
using FrameIndex = uint32_t;

// Spaces and pools have the numbers below kMaxVaults, and mapped files those that follow.
constexpr VaultId kMaxVaults = (1 << 20) + (1 << 16);
constexpr VaultId kFirstFileVault = kMaxVaults;
constexpr VaultId kFileVaults = 1024;
constexpr VaultId kVaultLimit = kFirstFileVault + kFileVaults;
constexpr bool is_file_vault(VaultId vault) { return vault >= kFirstFileVault && vault < kVaultLimit; }
constexpr size_t kLargestVault = 2 * kTiB;

constexpr size_t kFrameSize = 256 * kKiB;
constexpr PageIndex kFramePages = kFrameSize / kPageSize;
constexpr FrameIndex kMaxFrames = kFramesSize / kFrameSize;
constexpr PageIndex kFirstFramePage = page_of(kAreas[kFrameArea].range.begin);

struct FrameRecord {
  VaultId vault;   // 0 for a table, and for a free frame, which holds zeros.
  uint32_t chunk;  // Its offset in the vault, in frames.

  constexpr bool is_plausible() const { return vault < kVaultLimit && chunk < kLargestVault / kFrameSize; }
};
constexpr FrameIndex kFramesPerTable = kFrameSize / sizeof(FrameRecord);

constexpr bool is_in_frame(PageIndex page) { return page >= kFirstFramePage; }
constexpr FrameIndex frame_of(PageIndex page) { return (page - kFirstFramePage) / kFramePages; }
constexpr PageIndex first_page_of(FrameIndex frame) { return kFirstFramePage + frame * kFramePages; }
constexpr ByteRange range_of_frame(FrameIndex frame) {
  return ByteRange::sized(address_of_page(first_page_of(frame)), kFrameSize);
}

constexpr bool is_table(FrameIndex frame) { return frame % kFramesPerTable == 0; }
constexpr FrameIndex table_of(FrameIndex frame) { return frame - frame % kFramesPerTable; }
constexpr Address address_of_frame_record(FrameIndex frame) {
  return range_of_frame(table_of(frame)).begin + frame % kFramesPerTable * sizeof(FrameRecord);
}

}  // namespace nv::store

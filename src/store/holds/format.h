// Holds: how an earlier state of a store stays readable while the writer goes on. These are their bytes.
//
// Each change of the image, by truncation, recovery or discarding, begins a new epoch. A hold is on the image
// as one epoch leaves it, and has its own copy of the log's changes beyond that. A reader's hold is a lock,
// which ends with its process. A snapshot's is a file.
//
// The writer announces an epoch in the superblock, and then looks for holds. A holder shows its hold, and
// then reads the superblock again. So either the writer sees the hold, or the holder sees the epoch and holds
// that instead. Neither waits for the other.
//
// Before the writer overwrites a page that a hold still shares with the image, it copies it to a slot of the
// file `kept`. One copy serves all the holds that shared it. It then records in the superblock that it has
// kept the epoch's pages, and only then touches the image. So a holder reads the image first, and the
// superblock and the kept pages afterwards.
//
// Invariants:
//   - For each hold and page, at most one entry covers it. That entry and its slot stay while the hold does.
//   - No hold ever begins on an epoch that an entry covers, except beside another on the same epoch.
//   - Entries change only between the two writes of the superblock, so only then can one be torn.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "store/format.h"

namespace nv::store {

using SlotIndex = uint32_t;

// `kept.index` has one for each slot.
struct KeptEntry {
  // In place of a page: the slot is unused; or its entry was found damaged, and the holds that it may have
  // covered are lost.
  static constexpr PageIndex kUnused = UINT32_MAX;
  static constexpr PageIndex kLost = UINT32_MAX - 1;

  uint32_t checksum;  // Of the rest, salted with the slot's index.
  PageIndex page;
  // It covers the holds on these epochs and those between, once `last` is below the superblock's
  // `kept_until`.
  Epoch first;
  Epoch last;
  uint64_t sum;  // The page's checksum. If that is 0, the page is zeros, whatever the slot holds.

  bool covers(Epoch epoch) const { return first <= epoch && epoch <= last; }
  bool operator==(const KeptEntry&) const = default;
};
static_assert(sizeof(KeptEntry) == 32);

// These are bytes of `kept.index`, for locks of open file descriptions.
enum class LockByte : uint8_t {
  kSlots,      // Exclusive to use slots again, and shared to give their disk space back.
  kSnapshots,  // Exclusive to use `snapshot.new`.
};

// A hold's lock is a shared one, on the byte whose offset has these bits, from the highest down: 1; whether
// it is to become a snapshot; its epoch; and its process's id.
constexpr int kPidBits = 22;
constexpr int kEpochBits = 38;
constexpr Epoch kEpochLimit = Epoch{1} << kEpochBits;

// A snapshot's file is called snapshot.EPOCH.NAME. It is written as `snapshot.new`, and gets that name again
// when it is removed. So while that file exists, the directory may have a removal that is not durable.
constexpr std::string_view kSnapshotPrefix = "snapshot.";
constexpr size_t kLongestSnapshotName = 200;
using SnapshotName = std::array<char, kLongestSnapshotName + 1>;

// Starts that file, and is followed by Changes.
struct SnapshotHeader {
  uint64_t checksum;  // Of the rest of this header.
  uint64_t time;      // Nanoseconds of CLOCK_REALTIME.
  uint64_t changes_size;
  uint64_t changes_checksum;
  Superblock superblock;  // As if it were idle, with an empty log, and with sizes that cover the changes.
};

}  // namespace nv::store

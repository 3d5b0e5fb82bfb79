// The store's layout on the medium. These structs are the specification; docs/store.md is the overview. All
// numbers are little-endian, and checksum.cpp defines each checksum.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "os/memory.h"
#include "os/range.h"

namespace nv::store {

constexpr uint32_t kFormatVersion = 3;
constexpr std::array<char, 8> kMagic = {'N', 'V', 'T', 'H', 'R', 'E', 'A', 'D'};

// Persistent memory is one range of addresses, the same in every run.
constexpr Address kBase = os::kPersistentZone.begin;
constexpr size_t kSpaceSize = kGiB + kTiB;
// The extents follow it. They are numbered by addresses too, but never lie there; see extents.h.
constexpr size_t kExtentsSize = 14 * kTiB;

// A page's distance from kBase.
using PageIndex = uint32_t;
using Page = std::array<uint64_t, kPageSize / sizeof(uint64_t)>;

constexpr PageIndex page_of(Address address) { return static_cast<PageIndex>((address - kBase) / kPageSize); }
constexpr Address address_of_page(PageIndex page) { return kBase + page * kPageSize; }

// A store is removed from the last of its files to the first, after those of its snapshots.
enum class FileId : uint8_t {
  kLock,
  kSuperblock,
  kNewSuperblock,
  kLog,
  kPending0,
  kPending1,
  kStatus,
  kNewSnapshot,
  kSpans,
  kSpanSums,
  kNames,
  kNameSums,
  kHeap,
  kHeapSums,
  kExtents,
  kExtentSums,
  kKept,
  kKeptIndex,
  kBulk,
  kDirectory,
  kParent,
};
constexpr const char* kFileNames[] = {
    "writer.lock",  "superblock",  "superblock.new", "log",        "held.0",     "held.1", "status",
    "snapshot.new", "spans",       "spans.sums",     "names",      "names.sums", "heap",   "heap.sums",
    "frames",       "frames.sums", "kept",           "kept.index", "job.pages",  ".",      ".."};
// Those before kDirectory.
constexpr size_t kFileCount = static_cast<size_t>(FileId::kDirectory);

constexpr const char* name_of(FileId file) { return kFileNames[static_cast<size_t>(file)]; }

// A job's store has these too, which src/resume makes and removes. The link comes before the superblock.
constexpr const char* kJobLink = "job";
constexpr const char* kJobFiles[] = {"job.status", "job.library"};

// Each area fills from its start and has a file of its own, so that no file begins with a vast hole.
struct Area {
  FileId file;
  FileId sums_file;  // Has the page_checksum() of each page.
  ByteRange range;
};

constexpr Area kAreas[] = {
    {FileId::kSpans, FileId::kSpanSums, {kBase, kBase + 128 * kMiB}},
    {FileId::kNames, FileId::kNameSums, {kBase + 128 * kMiB, kBase + kGiB}},
    {FileId::kHeap, FileId::kHeapSums, {kBase + kGiB, kBase + kSpaceSize}},
    {FileId::kExtents, FileId::kExtentSums, ByteRange::sized(kBase + kSpaceSize, kExtentsSize)},
};
constexpr size_t kAreaCount = std::size(kAreas);
constexpr size_t kSpanArea = 0;
constexpr size_t kNameArea = 1;
constexpr size_t kHeapArea = 2;
constexpr size_t kExtentArea = 3;
// Those before kExtentArea.
constexpr size_t kAddressedAreas = 3;
constexpr PageIndex kPageCount = page_of(kAreas[kExtentArea].range.end);

constexpr size_t area_of(Address address) {
  size_t area = 0;
  while (area + 1 < kAreaCount && address >= kAreas[area].range.end) ++area;
  return area;
}

using AreaSizes = std::array<uint64_t, kAreaCount>;

// The log is a stream of segments. Any slot of the log file may hold any segment.
constexpr size_t kLogSegmentSize = kMiB;
constexpr size_t kMaxLogSize = 256 * kGiB;
// Once a block has been synced, nothing is appended to it: a torn rewrite could damage what it holds.
constexpr size_t kLogBlockSize = 4 * kKiB;

// A position in that stream.
struct Lsn {
  uint64_t bytes = 0;

  constexpr uint64_t segment() const { return bytes / kLogSegmentSize; }
  constexpr size_t offset() const { return bytes % kLogSegmentSize; }
  constexpr Lsn operator+(size_t size) const { return {bytes + size}; }
  constexpr size_t operator-(Lsn earlier) const { return bytes - earlier.bytes; }
  constexpr auto operator<=>(const Lsn&) const = default;
};

// Names a region that published changes while it was open. Never 0.
using RegionId = uint64_t;

enum class RecordKind : uint8_t {
  kChanges = 1,    // Counts once every region that it lists has ended, and counts.
  kRegionEnd = 2,  // The same, except that it ends the first region that it lists.
  // Starts the log, follows a sync, or starts a segment, perhaps after unused bytes. In place of regions, it
  // has the position where those began, and a size that the log's file was known to have durably.
  kResume = 3,
  // The rest are of format 3, and only on DAX. The next record of the stream comes after a lane, which one
  // thread fills with kInLane from its start. In place of regions, it has the lane's size, a time that none
  // of those is before, and where the records ended in the lane that it replaces, or 0.
  kLane = 4,
  // It lists no region, and has a time in place of `durable`. Those of a run of lanes count in that order.
  kInLane = 5,
  // Ends a run of lanes, which only kResume may interrupt. It has where the records ended in each that was
  // not replaced.
  kLanesEnd = 6,
};

// Followed by the regions, and then by Changes. It is aligned to 8 bytes, and never crosses a segment's end.
struct Record {
  uint64_t checksum;
  Lsn position;
  Lsn durable;  // All before this was durable when the record was written: a gap there is damage.
  uint32_t changes_size;
  uint16_t region_count;
  RecordKind kind;
  uint8_t padding;  // Unused words at the end. On DAX they fill the last cache line.

  size_t size() const { return sizeof(Record) + (region_count + padding) * sizeof(RegionId) + changes_size; }
  std::span<const RegionId> regions() const {
    return {reinterpret_cast<const RegionId*>(this + 1), region_count};
  }
  std::span<const std::byte> changes() const {
    return {reinterpret_cast<const std::byte*>(regions().data() + region_count), changes_size};
  }
  Lsn next() const { return position + size(); }
  uint64_t time() const { return durable.bytes; }
};
static_assert(sizeof(Record) == 32);

constexpr size_t kLineSize = 64;
constexpr size_t kLinesPerPage = kPageSize / kLineSize;
// Discards cover whole multiples of this.
constexpr PageIndex kDiscardPages = 16;

enum class ChangeKind : uint16_t { kWrite = 1, kDiscard = 2 };

// A write is followed, for each line that it touches, by a mask with a bit for each changed byte, and then by
// each 8-byte word of the line that has a changed byte.
struct Change {
  PageIndex page;
  uint16_t size;  // With this header and any padding.
  ChangeKind kind;
  uint64_t lines;  // A write: a bit for each line. A discard: the number of pages that become zero.
};
static_assert(sizeof(Change) == 16);

// With a line to spare, for encoding.
constexpr size_t kMaxChangeSize = sizeof(Change) + kLinesPerPage * (sizeof(uint64_t) + kLineSize) + kLineSize;

enum class Phase : uint32_t {
  kIdle,
  kTruncating,  // The image may be torn. Truncating the log up to `durable` again mends it.
  kFinishing,   // The same, but the log ends at `durable`, and what is still open there is lost.
};

enum class Standing : uint64_t {
  kSingle,   // It has never had a replica.
  kPaired,   // The other mirror was in step when this was written.
  kAhead,    // It has gone on without the other mirror.
  kPartial,  // It is being copied from the other mirror, and is no store yet.
};

// Each superblock that both mirrors write gets a new random stamp. A mirror that is ahead keeps the last. Two
// mirrors belong together if their stamps are the same, or one's is the other's parent.
struct Lineage {
  Standing standing;
  uint64_t stamp;   // 0 for none.
  uint64_t parent;  // The stamp before.
};

// The mode in which a store's contents were made.
enum class Persists : uint8_t { kUnknown, kNamed, kHeap };

// Marks the blocks of a program that starts afresh after its own clean exit. Each such program has two, and
// changes to the other at each fresh start: one write of the superblock thus disowns all that it had.
using Owner = uint8_t;
constexpr Owner kNoOwner = 0;
constexpr Owner first_owner_of(size_t program) { return static_cast<Owner>(2 * (program + 1)); }
constexpr Owner other_owner(Owner owner) { return owner ^ 1; }

// Format 3 adds this and Keeping. A superblock in which both are all zeros is written as format 2.
struct Usage {
  Persists persists;
  uint8_t program_count;  // Of those that start afresh.
  uint8_t is_shared;      // The store has had another user than the first of them.
  // Such a program used the store in an older format, so some of its blocks have no owner.
  uint8_t has_unowned_leftovers;
  // A bit for each of them: its last run has not exited cleanly; it has its second owner.
  uint16_t unfinished;
  uint16_t second_owners;
  std::array<uint64_t, 15> programs;  // The checksums of their file names, with bit 0 set.

  Owner last_owner() const { return program_count == 0 ? kNoOwner : first_owner_of(program_count) - 1; }
  bool operator==(const Usage&) const = default;
};

// Counts the changes of the image; see holds/format.h.
using Epoch = uint64_t;

// All zeros until the store is upgraded, after which its writers keep pages for holds.
struct Keeping {
  uint64_t origin;  // Tells this store's epochs from another's; see origin_of().
  Epoch epoch;
  Epoch kept_until;     // The holds on earlier epochs have all that the image has lost.
  Epoch oldest_reader;  // The readers of earlier epochs have been given up.
  uint64_t slots;       // Of `kept`.

  bool is_under_way() const { return kept_until < epoch; }
  bool operator==(const Keeping&) const = default;
};

struct Superblock {
  std::array<char, 8> magic;
  uint32_t version;  // This and the magic never move.
  Phase phase;
  uint64_t sequence;  // Of two valid copies, the higher counts.
  uint64_t base;
  uint64_t generation;  // Salts the log's checksums. Starts at random, and grows with each recovery.
  Lsn head;
  Lsn durable;
  // Unless this is 0, the log's file has at least as many bytes, and a record at `anchor`. So a log that was
  // wiped cannot pass for one with nothing in it.
  uint64_t log_size;
  Lsn anchor;
  // Records from before `head` that still wait for a region to end: a run of kChanges, without checksums.
  uint64_t pending_file;
  uint64_t pending_size;
  uint64_t pending_checksum;
  AreaSizes area_sizes;
  Lineage lineage;
  uint32_t running;     // A program has the store open, or died with it open.
  uint16_t disposable;  // Its last program starts afresh after a clean exit.
  uint16_t holds_job;   // The heap's area has a whole process, and no allocator's blocks; see src/resume.
  // Of the bytes before. In format 3 its seed is the checksum of the usage, or of any keeping with that seed.
  uint64_t checksum;
  Usage usage;
  Keeping keeping;

  bool is_empty() const { return area_sizes == AreaSizes{} && log_size == 0; }
};
static_assert(sizeof(Superblock) == 336);

constexpr size_t kSuperblockOffsets[] = {0, kPageSize};
constexpr FileId kPendingFiles[] = {FileId::kPending0, FileId::kPending1};

// What a running program tells those who watch its store. It is never synced, and recovery ignores it. Times
// are nanoseconds of CLOCK_REALTIME, or 0 for none.
struct Status {
  uint64_t checksum;      // Of the rest, salted with the generation.
  uint64_t behind_since;  // All that was committed before this time is durable, and something later is not.
  uint64_t region_since;  // Of the oldest open region.
  uint64_t region_lock;
  uint32_t region_thread;
  int32_t error;  // An errno value.

  bool operator==(const Status&) const = default;
};
static_assert(sizeof(Status) == 40);

}  // namespace nv::store

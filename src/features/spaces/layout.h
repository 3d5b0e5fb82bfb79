// How spaces and pools lie in their segments, and how they are catalogued. This is part of the store's
// format, and the command reads stores with this header alone.
#pragma once

#include <optional>
#include <string_view>

#include "heap/arena.h"
#include "os/memory.h"
#include "os/text.h"
#include "store/extents.h"

namespace nv::spaces {

using store::SegmentId;

// A pool's segment has the number that its objects' ids carry. A space's follows those.
constexpr SegmentId kMaxPools = 1 << 16;
constexpr SegmentId kMaxSegments = kMaxPools + (1 << 20);
static_assert(kMaxSegments <= store::kSegmentLimit);
constexpr bool is_pool(SegmentId segment) { return segment < kMaxPools; }
constexpr SegmentId segment_of_space(uint32_t space) { return kMaxPools + space; }
constexpr int space_of_segment(SegmentId segment) { return static_cast<int>(segment - kMaxPools); }

// How os::kSegmentZone is divided. Every space lies in the first range, and nothing is ever mapped in the
// second.
constexpr ByteRange kSpaceRange = ByteRange::sized(os::kSegmentZone.begin, kTiB + 16 * kGiB);
constexpr ByteRange kVoidZone = ByteRange::sized(os::kSegmentZone.begin + 3 * kTiB / 2, kTiB / 2);
constexpr ByteRange kHiddenSpacesZone = ByteRange::sized(kVoidZone.end, 6 * kTiB);
constexpr ByteRange kAttachZone = ByteRange::sized(kHiddenSpacesZone.end, 8 * kTiB);
constexpr ByteRange kHiddenPoolsZone{kAttachZone.end, os::kSegmentZone.end};

constexpr heap::Arena kSpaceArena(kSpaceRange, 9 * kGiB);
static_assert(heap::Arena::metadata_for(kSpaceArena.data().size()) <= kSpaceArena.metadata().size());

constexpr size_t kLargestPool = 250 * kGiB;

// Each size class takes a whole span, so a pool has one for each on top of its size.
constexpr heap::Arena pool_arena(Address address, size_t size) {
  const size_t data = align_up(size + heap::kClassCount * heap::kSpanSize, store::kExtentSize);
  const size_t metadata = align_up(heap::Arena::metadata_for(data), store::kExtentSize);
  return {ByteRange::sized(address, metadata + data), metadata};
}

// An object's id: its pool, a generation that is never 0, and its offset in the pool.
struct ObjectId {
  static constexpr int kPoolShift = 48;
  static constexpr int kGenerationShift = 34;
  static constexpr uint64_t kGenerations = 1 << (kPoolShift - kGenerationShift);
  static constexpr size_t kUnit = 16;

  uint64_t bits = 0;

  static constexpr ObjectId of(SegmentId pool, uint64_t generation, size_t offset) {
    return {uint64_t{pool} << kPoolShift | generation << kGenerationShift | offset / kUnit};
  }
  constexpr SegmentId pool() const { return static_cast<SegmentId>(bits >> kPoolShift); }
  constexpr uint64_t generation() const { return (bits >> kGenerationShift) % kGenerations; }
  constexpr size_t offset() const { return bits % (uint64_t{1} << kGenerationShift) * kUnit; }
};
static_assert(pool_arena(0, kLargestPool).data().end <= ObjectId::kUnit << ObjectId::kGenerationShift);

// Each block of a pool starts with this, and the object follows.
struct ObjectHeader {
  uint64_t size;
  uint64_t id;  // Its complement, once the object is freed.
};

// The catalogue is a set of named objects in the heap. Their names begin with a zero byte, so no program can
// ask for one. The name goes on with a kind, a segment's number in decimal or 0, a colon, and a text.
// A segment that the catalogue does not list, and its entries, are removed by the next program that uses
// spaces or pools.
enum class Kind : char {
  kSpace = 's',    // No text. The object is the path of its creator, without a terminator.
  kGrant = 'g',    // The path of a program that may enter. The object is one unused byte.
  kObject = 'o',   // The name of an object in the space, with an ObjectRecord.
  kName = 'n',     // The address of such an object, in decimal, with its name. A stale one is ignored.
  kDomain = 'd',   // The address of a domain's block in the space, in decimal, with an ObjectRecord.
  kProgram = 'p',  // With segment 0: a program's path, with a ProgramRecord.
  kPool = 'l',     // With segment 0: a pool's name, with a PoolRecord.
  // The heap has taken 't'; see heap::kNotePrefix.
};

struct ObjectRecord {
  Address address;
  uint64_t size;
};

struct ProgramRecord {
  SegmentId main;
  SegmentId last;  // Where its main thread last was.
};

struct PoolRecord {
  uint64_t segment;
  uint64_t size;

  bool is_plausible() const { return segment != 0 && segment < kMaxPools && size <= kLargestPool; }
};

struct Entry {
  Kind kind;
  SegmentId segment;
  std::string_view text;

  os::Text name() const {
    const char start[] = {'\0', static_cast<char>(kind)};
    return os::Text::of(std::string_view(&start[0], sizeof start), segment, ":", text);
  }
  // Nothing if the name is not the catalogue's.
  static std::optional<Entry> of(std::string_view name) {
    if (name.size() < 2 || name[0] != '\0') return std::nullopt;
    const auto kind = static_cast<Kind>(name[1]);
    name.remove_prefix(2);
    const uint64_t segment = os::take_number(name);
    if (segment >= kMaxSegments || !name.starts_with(':')) return std::nullopt;
    name.remove_prefix(1);
    return Entry{kind, static_cast<SegmentId>(segment), name};
  }
};

}  // namespace nv::spaces

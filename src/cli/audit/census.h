// Reading the allocators' metadata and the names from a store, and finding where they contradict each other.
#pragma once

#include <any>
#include <string>
#include <vector>

#include "cli/audit/memory.h"
#include "heap/arena.h"

namespace nv::cli {

class Extension;

struct Block {
  Address address;
  uint64_t size;
  heap::BlockState
      state;  // In a segment, what a name leads to counts as named: a nested arena and a root too.
  bool is_guarded = false;  // In the heap. In a segment all are.

  ByteRange range() const { return ByteRange::sized(address, size); }
  bool is_large() const { return size >= heap::kSpanSize; }
};

// Of blocks that are in order. Null if there is none at the address.
const Block* block_at(const std::vector<Block>& blocks, Address address);

template <class Blocks>
uint64_t total_size(const Blocks& blocks) {
  uint64_t size = 0;
  for (const Block& block : blocks) size += block.size;
  return size;
}

struct NamedObject {
  std::string name;
  uint64_t size;
  uint32_t version;
  Address address;
  Address record = 0;  // Of a name in the heap.
};

// What a name's record or a root says is a live block.
struct Claim {
  Address address;
  size_t size;
  auto operator<=>(const Claim&) const = default;

  // That of a slab in which such a block could start there, or null.
  const heap::SizeClass* shape() const;
};

// Bytes to write within one page.
struct Edit {
  Address address;
  std::string bytes;

  template <class T>
  static Edit of(Address address, const T& value) {
    return {address, {reinterpret_cast<const char*>(&value), sizeof value}};
  }
};

struct Finding {
  std::string damage;
  std::string remedy;
};

// What the heap or a segment holds.
struct Holdings {
  std::string title;  // For messages. Empty for the heap.
  Memory memory;
  std::vector<Block> blocks;         // The live ones, by address.
  std::vector<NamedObject> objects;  // By address.
  // What lies between a block's start and its object. It begins with the object's size.
  size_t header_size = 0;

  std::string where() const { return title.empty() ? "" : " in " + title; }
  const Block* block_at(Address address) const { return cli::block_at(blocks, address); }
  // As in: byte 8 of "name".
  std::string describe(Address address) const;
};

struct Segment : Holdings {
  Extension* owner = nullptr;
  heap::Arena arena{{}, 0};  // If it starts at 0, no pointer leads into the segment.
  // For the owner.
  std::string name;
  uint64_t size = 0;
  std::any details;
};

// All is as it would be after the edits, which mend the findings. The heap's blocks and objects are without
// those of hidden names.
struct Census : Holdings {
  std::map<store::SegmentId, Segment> segments;
  std::map<store::SegmentId, Memory> unlisted;  // The others that have extents, by their offsets.
  std::map<store::ExtentIndex, store::ExtentRecord> extents;  // Those that a segment has.
  std::vector<Block> catalogue;                               // The blocks of hidden names.
  std::vector<NamedObject> hidden_names;                      // By name.
  std::vector<Finding> findings;
  std::vector<Edit> edits;
  std::vector<std::string> notes;  // Of what the next program tidies up.
  // The next program frees the extents of unlisted segments just below this.
  store::SegmentId swept_segments_end = store::kSegmentLimit;
  bool needs_other_build = false;  // It has the data of a feature that this one lacks.

  void found(std::string damage, std::string remedy, Edit edit);
};

// Reads damaged pages as they are, and then returns false.
bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error);
// Returns false if the store needs another build.
bool is_understood(const store::Snapshot& snapshot, const Census& census, store::Error& error);
// For work that must trust the metadata: a finding is an error too.
bool take_sound_census(const store::Snapshot& snapshot, Census& census, store::Error& error);

// The change to the heap's metadata that gives a block this state.
Edit edit_state(const Block& block, heap::BlockState state);

// canaries.cpp: finding what programs without checks have overrun, or written after freeing.

// Adds findings and edits to a census of the snapshot. It reads the end of every block.
void audit_canaries(const store::Snapshot& snapshot, Census& census);

}  // namespace nv::cli

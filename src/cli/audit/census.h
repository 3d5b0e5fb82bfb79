// Reading the allocators' metadata and the names from a store, and finding where they contradict each other.
#pragma once

#include <string>
#include <vector>

#include "cli/audit/memory.h"
#include "features/spaces/layout.h"

namespace nv::cli {

struct Block {
  Address address;
  uint64_t size;
  heap::BlockState state;   // In a segment, what a name leads to counts as named: a domain and a root too.
  bool is_guarded = false;  // In the heap. In a segment all are.

  ByteRange range() const { return ByteRange::sized(address, size); }
  bool is_large() const { return size >= heap::kSpanSize; }
};

// Of blocks that are in order. Null if there is none at the address.
const Block* block_at(const std::vector<Block>& blocks, Address address);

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

// What the heap, a space or a pool holds.
struct Holdings {
  std::string title;  // As in: space 3. Empty for the heap.
  Memory memory;
  std::vector<Block> blocks;         // The live ones, by address.
  std::vector<NamedObject> objects;  // By address. A pool has only "root".

  bool is_pool() const { return memory.segment != 0 && spaces::is_pool(memory.segment); }
  // What lies between a block's start and its object.
  size_t header_size() const { return is_pool() ? sizeof(spaces::ObjectHeader) : 0; }
  std::string where() const { return title.empty() ? "" : " in " + title; }
  const Block* block_at(Address address) const { return cli::block_at(blocks, address); }
  // As in: byte 8 of "name" in space 3.
  std::string describe(Address address) const;
};

struct Segment : Holdings {
  heap::Arena arena = spaces::kSpaceArena;
  std::string name;   // A pool's, or the path of a space's creator.
  uint64_t size = 0;  // Of a pool.
  std::vector<std::string> grants;
  std::vector<Address> domains;  // Their blocks.
};

// All is as it would be after the edits, which mend the findings. The heap's blocks and objects are without
// the catalogue's.
struct Census : Holdings {
  std::map<store::SegmentId, Segment> segments;
  std::map<store::SegmentId, Memory> files;                   // The copies of mapped files, by their offsets.
  std::map<store::ExtentIndex, store::ExtentRecord> extents;  // Those that a segment has.
  std::vector<Block> catalogue;                               // Its blocks.
  std::vector<Finding> findings;
  std::vector<Edit> edits;
  std::vector<std::string> notes;  // Of what the next program tidies up.

  void found(std::string damage, std::string remedy, Edit edit);
};

// Reads damaged pages as they are, and then returns false.
bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error);
// For work that must trust the metadata: a finding is an error too.
bool take_sound_census(const store::Snapshot& snapshot, Census& census, store::Error& error);

// The id in the header of a pool's block, or 0 if that could not be its id.
uint64_t read_id(Reader& reader, const Holdings& pool, const Block& block);

// The change to the heap's metadata that gives a block this state.
Edit edit_state(const Block& block, heap::BlockState state);

}  // namespace nv::cli

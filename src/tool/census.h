// Reading the allocator's books and the names from a store, and finding where they contradict each other.
#pragma once

#include <string>
#include <vector>

#include "heap/layout.h"
#include "tool/reader.h"

namespace nv::tool {

struct Block {
  Address address;
  uint64_t size;
  heap::BlockState state;

  ByteRange range() const { return ByteRange::sized(address, size); }
  bool is_large() const { return size >= heap::kSpanSize; }
};

struct NamedObject {
  std::string name;
  uint64_t size;
  uint32_t version;
  Address address;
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

// The blocks and objects are as they would be after the edits, which mend the findings.
struct Census {
  std::vector<Block> blocks;         // The live ones, by address.
  std::vector<NamedObject> objects;  // By address.
  std::vector<Finding> findings;
  std::vector<Edit> edits;

  // Null if there is none at the address.
  const Block* block_at(Address address) const;
  // As in: byte 8 of "name".
  std::string describe(Address address) const;
};

// Reads damaged pages as they are, and then returns false.
bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error);

// The change to the books that gives a block this state.
Edit edit_state(const Block& block, heap::BlockState state);

}  // namespace nv::tool

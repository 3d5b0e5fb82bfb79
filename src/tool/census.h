// Reading the allocator's books and the names from a store.
#pragma once

#include <string>
#include <vector>

#include "store/snapshot.h"

namespace nv::tool {

struct NamedObject {
  std::string name;
  uint64_t size;
  Address address;
};

struct Census {
  std::vector<NamedObject> objects;  // By name.
  uint64_t blocks = 0;               // Named or not.
  uint64_t block_bytes = 0;
};

bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error);

}  // namespace nv::tool

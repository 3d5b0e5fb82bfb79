// Following pointers and ids from the named objects, conservatively: any bytes that could be one count as
// one.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

struct Unreachable : Block {
  const Holdings* holder;
};

struct Dangling {
  enum Kind : uint8_t {
    kFreed,     // It points to persistent memory that is free.
    kVolatile,  // To memory that ends with the program.
    kAttached,  // To where a pool once lay.
    kStale,     // It is the id of a pool's object that was freed.
  };

  const Holdings* holder;
  Address place;
  uint64_t target;
  Kind kind;
};

// Both are in order: the heap's first, and then each segment's.
struct Reachability {
  std::vector<Unreachable> unreachable;
  std::vector<Dangling> dangling;  // In reachable blocks.
};

// The result points into the census.
bool find_unreachable(const store::Snapshot& snapshot, const Census& census, Reachability& result,
                      store::Error& error);

}  // namespace nv::cli

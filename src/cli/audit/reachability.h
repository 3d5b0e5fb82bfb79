// Following pointers and ids from the named objects, conservatively: any bytes that could be one count as
// one.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

struct Unreachable : Block {
  const Holdings* holder;
};

struct Dangling {
  struct Kind {
    const char* name;
    const char* words;  // Between the place and the target.
  };

  const Holdings* holder;
  Address place;
  uint64_t target;
  const Kind* kind;
};

// Follows a feature's own kind of reference.
class Tracer {
 public:
  struct Target {
    const Holdings* holder = nullptr;
    const Block* block = nullptr;
    const Dangling::Kind* dangles = nullptr;
  };

  virtual ~Tracer() = default;
  virtual Target follow(uint64_t word) const = 0;
  // Of a word that leads to no block. Null if it does not look like one of the feature's addresses.
  virtual const Dangling::Kind* judge_address(Address address) const = 0;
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

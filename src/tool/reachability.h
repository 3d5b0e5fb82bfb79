// Following pointers from the named objects, conservatively: any bytes that could be a pointer count as one.
#pragma once

#include "tool/census.h"

namespace nv::tool {

struct Dangling {
  Address place;
  Address target;
  bool is_volatile;  // Otherwise it points to persistent memory that is free.
};

struct Reachability {
  std::vector<Block> unreachable;
  std::vector<Dangling> dangling;  // In reachable blocks.
};

bool find_unreachable(const store::Snapshot& snapshot, const Census& census, Reachability& result,
                      store::Error& error);

}  // namespace nv::tool

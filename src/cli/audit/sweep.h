// Freeing unreachable blocks, all or none.
#pragma once

#include "cli/audit/reachability.h"
#include "store/store.h"

namespace nv::cli {

class Sweep {
 public:
  // Works out the changes. The census must have no findings.
  bool plan(const store::Snapshot& snapshot, const Census& census, const std::vector<Unreachable>& blocks,
            store::Error& error);
  // The store must be as the snapshot saw it.
  bool commit(store::Store& store, store::Error& error) const;

 private:
  // For one block of the heap, or one segment. The discards come first.
  struct Step {
    std::vector<ByteRange> discards;
    std::vector<Edit> edits;
  };

  static Step plan_segment(Reader& reader, const Segment& segment, std::span<const Unreachable> blocks);

  std::vector<Step> steps_;
};

}  // namespace nv::cli

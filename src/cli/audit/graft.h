// Putting one segment of an earlier state of a store into the present one, with the names that list it.
#pragma once

#include "cli/audit/census.h"

namespace nv::store {
class Draft;
}

namespace nv::cli {

// A segment, and the hidden names that belong to it.
struct Part {
  store::SegmentId segment = 0;
  std::vector<NamedObject> names;
};

struct Graft {
  std::string title;  // For messages.
  Part wanted;        // Of the earlier state. It keeps its number, so any data under that number goes.
  Part replaced;      // Of the present one. It may have another number, or none.
};

struct StoredState {
  // Findings are an error.
  bool take_census(store::Error& error) { return take_sound_census(snapshot, census, error); }

  store::Snapshot snapshot;
  Census census;
};

// The draft is of the store that has the present state. The present census is of no more use afterwards.
bool apply_graft(const Graft& graft, const StoredState& earlier, StoredState& present, store::Draft& draft,
                 store::Error& error);

}  // namespace nv::cli

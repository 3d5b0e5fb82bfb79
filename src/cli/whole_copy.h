// Writing a new store that has snapshots of others.
#pragma once

#include "cli/copy.h"
#include "store/holds/snapshots.h"

namespace nv::cli {

struct SnapshotSource {
  std::string store;
  store::Holding snapshot;
};

// The directory is as for a Copy, and is no store until it has everything. `fill` gives a copy the newest
// state, and leaves it unfinished. The snapshots come oldest first, and one that has gone is left out.
bool write_store(store::Directory& directory, const std::function<bool(Copy&)>& fill,
                 const std::vector<SnapshotSource>& sources, store::Error& error);

}  // namespace nv::cli

#include "commit/named_snapshots.h"

#include "commit/segments/restrictions.h"
#include "commit/state.h"
#include "store/holds/snapshots.h"

namespace nv::commit {

// The program may have changed its directory, or the store may have been moved.
bool take_named_snapshot(const char* name, store::Error& error) {
  if (is_confined()) return error.set(EPERM, "a confined thread cannot take a snapshot");
  const store::Mirrors& mirrors = the_store->mirrors();
  const os::Text path = mirrors[0].directory.real_path();
  const os::Text replica = mirrors.has_replica() ? mirrors[1].directory.real_path() : os::Text();
  const store::Place place{path.c_str(), mirrors.has_replica() ? replica.c_str() : nullptr,
                           is_simulated() ? &*opened_store.simulated_medium : nullptr};
  return store::take_snapshot(place, name, error);
}

}  // namespace nv::commit

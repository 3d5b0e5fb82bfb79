// Named snapshots of a store: taking, listing, verifying and removing them. holds/format.h has the mechanism.
//
// None of this takes the writer's lock for longer than a moment, or needs anything of a running writer, which
// may be the caller. Taking and removing take turns with each other.
#pragma once

#include "store/holds/format.h"
#include "store/replica/pairing.h"

namespace nv::store {

// Durable on return, on each mirror that is in step. `time` is of CLOCK_REALTIME, and 0 stands for now.
//
// Fails with EINVAL for a bad name, or for one of a pair without its replica; with EEXIST if the name is
// taken; with ENOSPC; and with ENOTSUP while the store is in the hands of a release without snapshots.
bool take_snapshot(const Place& place, const char* name, Error& error, Duration time = {});

// Fails with ENOENT if there is none of that name. Those who are reading it can go on.
bool remove_snapshot(const Place& place, const char* name, Error& error);

// Gives back the disk space that nothing holds any more. Removal and the writer do this by themselves.
void reclaim_space(const Place& place);

// A snapshot, or a reader.
struct Holding {
  SnapshotName name;  // Empty for a reader.
  pid_t pid;          // A reader's, as it knows it.
  Duration time;      // When a snapshot was taken, or 0 if its file is damaged.
  Epoch epoch;
  uint64_t bytes;      // Of all that is kept for it.
  uint64_t own_bytes;  // Of what is kept for it alone, and comes free when it goes.
};

struct Holdings {
  os::ScopedArray<Holding> snapshots;  // The oldest first.
  os::ScopedArray<Holding> readers;
  uint64_t bytes = 0;  // Of all of them together.
};

// These two look at one mirror.
bool list_holdings(const char* path, Holdings& holdings, Error& error);
// Reads all that is kept for it, but not the pages that it shares with the image. Fails with EIO for damage.
bool verify_snapshot(const char* path, const char* name, Error& error);

}  // namespace nv::store

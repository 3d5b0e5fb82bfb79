// What the commands say of a store's snapshots and readers, and how they read a snapshot.
#pragma once

#include "cli/audit/reader.h"
#include "cli/flags.h"
#include "os/json.h"
#include "store/holds/snapshots.h"

namespace nv::cli {

void add_snapshots(const store::Holdings& holdings, os::Json& json);
void add_readers(const store::Holdings& holdings, os::Json& json);
// A table for people.
void print_snapshots(const store::Holdings& holdings);

// As read_consistently(), but of the snapshot that --snapshot names, if the flags have that.
bool read_chosen_state(const Flags& flags, const std::string& path, store::Error& error,
                       const std::function<bool(const store::Snapshot&)>& work);

// Fails for a store that holds a job, which cannot be taken back or copied without files that lie elsewhere.
bool stands_alone(const store::Directory& directory, store::Error& error);
// The same by its path. What cannot be read passes, for the next step to explain.
bool stands_alone(const std::string& path, store::Error& error);

}  // namespace nv::cli

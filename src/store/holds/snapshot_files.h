// The files of one mirror's snapshots: their names, and making, reading and removing them.
#pragma once

#include "store/directory.h"
#include "store/holds/format.h"

namespace nv::store {

struct SnapshotFile {
  Epoch epoch;
  SnapshotName name;

  // `name` must be one that check_snapshot_name() accepts.
  static SnapshotFile of(Epoch epoch, std::string_view name);
  os::Text file_name() const { return os::Text::of(kSnapshotPrefix, epoch, ".", name.data()); }
  bool operator==(const SnapshotFile&) const = default;
};
using SnapshotFiles = os::ScopedArray<SnapshotFile>;

bool check_snapshot_name(std::string_view name, Error& error);

// Appends them, in no order.
bool find_snapshots(const Directory& directory, SnapshotFiles& files, Error& error);
// Fails with ENOENT if there is none of that name.
bool find_snapshot(const Directory& directory, std::string_view name, SnapshotFile& found, Error& error);

// These fail with EIO for damage. The second is given what the first has read.
bool read_header(const Directory& directory, const SnapshotFile& name, os::File& file, SnapshotHeader& header,
                 Error& error);
bool read_changes(const Directory& directory, const SnapshotFile& name, const os::File& file,
                  const SnapshotHeader& header, std::span<std::byte> changes, Error& error);

// The rest need LockByte::kSnapshots, or a store that nobody else has. Each is durable on return.

// Writes `snapshot.new`, and fills in the header's checksums. If it fails, it leaves nothing.
bool prepare_snapshot(const Directory& directory, SnapshotHeader header, std::span<const std::byte> changes,
                      Error& error);
bool publish_snapshot(const Directory& directory, const SnapshotFile& name, Error& error);
bool withdraw_snapshot(const Directory& directory, const SnapshotFile& name, Error& error);
bool remove_snapshot_files(const Directory& directory, Error& error);
// Removes the `snapshot.new` that an interruption has left.
bool clear_new_snapshot(const Directory& directory, Error& error);

}  // namespace nv::store

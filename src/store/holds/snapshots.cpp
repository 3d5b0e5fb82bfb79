#include "store/holds/snapshots.h"

#include <fcntl.h>

#include "os/boxed.h"
#include "store/snapshot.h"
#include "store/store.h"

namespace nv::store {
namespace {

// How long to wait for another who takes or removes a snapshot, and for a writer that is starting.
constexpr Duration kTurnPatience = 60s;
constexpr Duration kStartPatience = 2s;

// An earlier release would go by a copy of the superblock that an interrupted upgrade has left, or that a
// power failure brings back. An upgrade begins the first epoch or the second.
bool shuts_out_earlier_releases(const Directory& directory) {
  if (directory.superblock().keeping.epoch > 2) return true;
  os::File file;
  const auto is_upgraded = [&](size_t offset) {
    Superblock copy{};
    return file.read_padded(&copy, sizeof copy, offset) == 0 && copy.version == kFormatVersion &&
           copy.keeping.epoch != 0;
  };
  return directory.open_with(FileId::kSuperblock, O_RDONLY, file) == 0 &&
         std::ranges::all_of(kSuperblockOffsets, is_upgraded) && file.sync() == 0;
}

// The mirrors of a store that are in step, for those who change its snapshots.
class Sides {
 public:
  bool open(const Place& place, Error& error) {
    if (!look_at_pair(place, directories_, pairing_, error)) return false;
    if (place.replica == nullptr && lead().superblock().lineage.standing == Standing::kPaired)
      return error.set(EINVAL, place.path,
                       " is one of a pair, which share their snapshots: name its replica too");
    return each(
        [&](const Directory& directory) { return files_of(directory).open(directory, O_RDWR, error); });
  }

  const Directory& lead() const { return directories_[pairing_.lead]; }
  template <class Step>
  bool each(Step step) const {
    return step(lead()) && (!pairing_.in_step || step(directories_[1 - pairing_.lead]));
  }

  // Whether its writers keep pages for holds.
  bool is_upgraded() {
    return each([&](const Directory& directory) {
      return files_of(directory).index().is_open() && shuts_out_earlier_releases(directory);
    });
  }

  bool take_turn(Error& error) {
    long result = 0;
    const auto has_answer = [&] {
      turn_.release();
      each([&](const Directory& directory) {
        const KeptFiles& files = files_of(directory);
        return (result = files.index().is_open() ? turn_.add(files) : 0) == 0;
      });
      if (result != 0) turn_.release();
      return result != -EAGAIN;
    };
    if (os::poll_until(has_answer, kTurnPatience))
      return lead().check(result, "lock", FileId::kKeptIndex, error);
    return error.set(EBUSY, "another program is still taking or removing a snapshot of ", lead().path());
  }

  // Once the other has gone on alone, what was read from the lead may be of an epoch that nobody held.
  bool is_still_led(Error& error) {
    Directory& other = directories_[1 - pairing_.lead];
    return !pairing_.in_step || !other.read_superblock(error) ||
           other.superblock().lineage.standing != Standing::kAhead ||
           error.set(EAGAIN, lead().path(), " has just been left behind by its replica; try again");
  }

 private:
  KeptFiles& files_of(const Directory& directory) { return files_[&directory - directories_.data()]; }

  std::array<Directory, 2> directories_;
  std::array<KeptFiles, 2> files_;
  Pairing pairing_;
  KeptLock turn_{LockByte::kSnapshots, true};
};

bool upgrade_store(const Place& place, Error& error) {
  const os::Boxed<Store> store;
  OpenOptions options{Access::kUpdate};
  options.replica = place.replica;
  options.medium = place.medium;
  return store->open(place.path, options, error) && store->upgrade(error);
}

// A writer of this release upgrades the store as it starts.
bool open_upgraded(const Place& place, std::optional<Sides>& sides, Error& error) {
  for (const Duration deadline = os::now() + kStartPatience; sides.emplace().open(place, error);) {
    if (sides->is_upgraded()) return true;
    if (upgrade_store(place, error)) return sides.emplace().open(place, error);
    if (error.code != EBUSY) return false;
    if (os::now() < deadline) continue;
    if (sides->lead().superblock().keeping.epoch != 0)
      return sides->lead().missing(FileId::kKeptIndex, error);
    return error.set(
        ENOTSUP, "the program that has ", place.path,
        " uses a release without snapshots, or is still recovering it; try again when it has ended");
  }
  return false;
}

// The pages that the log has changed will soon be kept, and the next run needs a log.
bool has_room(const Directory& directory, std::span<const std::byte> changes, Error& error) {
  size_t needed = changes.size() + kLogSegmentSize;
  for_each_change(changes, [&](const Change& /*change*/) { needed += kPageSize; });
  return directory.free_space() >= needed ||
         error.set(ENOSPC, directory.path(), " has no room for a snapshot, which needs ", needed,
                   " bytes free");
}

SnapshotHeader header_of(const Snapshot& state, Duration time) {
  SnapshotHeader header{};
  header.time = (time != Duration{} ? time : os::read_clock(CLOCK_REALTIME)).count();
  Superblock& superblock = header.superblock = state.directory().superblock();
  superblock.phase = Phase::kIdle;
  superblock.anchor = superblock.head = superblock.durable = {};
  superblock.log_size = superblock.pending_size = 0;
  superblock.area_sizes = state.area_sizes();
  return header;
}

bool is_free_name(const Directory& directory, const char* name, Error& error) {
  if (SnapshotFile found{}; !find_snapshot(directory, name, found, error)) return error.code == ENOENT;
  return error.set(EEXIST, "the store ", directory.path(), " has a snapshot called ", name, " already");
}

}  // namespace

bool take_snapshot(const Place& place, const char* name, Error& error, Duration time) {
  const os::Boxed<std::optional<Sides>> opened;
  if (!check_snapshot_name(name, error) || !open_upgraded(place, *opened, error)) return false;
  Sides& sides = **opened;
  const os::Boxed<Snapshot> state;
  if (!sides.take_turn(error) ||
      !sides.each([&](const Directory& directory) { return is_free_name(directory, name, error); }) ||
      !state->hold(sides.lead().path().c_str(), {.becomes_snapshot = true}, error) ||
      !sides.is_still_led(error))
    return false;
  os::ScopedArray<std::byte> buffer;
  state->append_changes(buffer);
  const std::span changes(buffer.begin(), buffer.size());
  const SnapshotHeader header = header_of(*state, time);
  const SnapshotFile file = SnapshotFile::of(state->held().epoch(), name);
  const auto prepare = [&](const Directory& directory) {
    return has_room(directory, changes, error) && prepare_snapshot(directory, header, changes, error);
  };
  // Only a run makes the name of the store durable, and it may have had none.
  const auto publish = [&](const Directory& directory) {
    return directory.sync_parent(error) && publish_snapshot(directory, file, error);
  };
  if (sides.each(prepare) && sides.each(publish) && state->check_hold(error)) return true;
  Error later;
  sides.each([&](const Directory& directory) {
    if (!withdraw_snapshot(directory, file, later)) clear_new_snapshot(directory, later);
    return true;
  });
  return false;
}

bool remove_snapshot(const Place& place, const char* name, Error& error) {
  const os::Boxed<Sides> sides;
  bool has_removed = false;
  const auto remove = [&](const Directory& directory) {
    SnapshotFile file{};
    if (!find_snapshot(directory, name, file, error)) return error.code == ENOENT;
    return has_removed = withdraw_snapshot(directory, file, error);
  };
  if (!sides->open(place, error) || !sides->take_turn(error) || !sides->each(remove) || !has_removed)
    return false;
  reclaim_space(place);
  return true;
}

bool verify_snapshot(const char* path, const char* name, Error& error) {
  const os::Boxed<Snapshot> state;
  return state->hold(path, {name}, error) && state->held().verify(error);
}

}  // namespace nv::store

// Whether two directories are the mirrors of one store, and which of them counts. Nothing here writes.
#pragma once

#include "store/directory.h"
#include "store/simulated_medium.h"

namespace nv::store {

enum class Found : uint8_t {
  kNothing,
  kPartial,  // A copy that was not finished.
  kOrphan,   // A store's files, without a superblock that can be read.
  kWhole,
};

struct Pairing {
  std::array<Found, 2> found{};
  // The mirror whose superblock counts. If neither has one, the first.
  size_t lead = 0;
  // Whether the other is as new, but for one step.
  bool in_step = false;
};

// Reads both superblocks. A directory that is not open counts as empty. Fails if going on could overwrite
// anything that is not an older copy of the lead; with `fresh`, what is beyond use may go too.
bool pair_up(Directory& store, Directory& replica, bool fresh, Pairing& pairing, Error& error);

// Where a store lies.
struct Place {
  const char* path = nullptr;
  const char* replica = nullptr;
  SimulatedMedium* medium = nullptr;  // Sees what is changed.

  const char* path_of(size_t mirror) const { return mirror == 0 ? path : replica; }
  os::Tap* tap_of(size_t mirror) const {
    return mirror == 0 || medium == nullptr ? medium : &medium->replica();
  }
};

// The same for those who have no writer's lock. Opens the mirrors for reading. Without a replica, the store
// must be whole.
bool look_at_pair(const Place& place, std::array<Directory, 2>& mirrors, Pairing& pairing, Error& error);

}  // namespace nv::store

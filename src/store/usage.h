// What a store remembers of the programs that use it, and what that means for the next one.
//
// An empty store takes the mode of its next run, and one of an older format that of the first run which
// states it. To start afresh, a program empties a store that has had no other user. In any other it changes
// to its other Owner, and frees the former one's blocks. A reallocated block keeps its owner, and what lies
// in a segment belongs to that. An older format has no owners: unless it is the program's default store, a
// fresh start there hides the names without an owner, and replaces each one that the program allocates.
#pragma once

#include "store/error.h"
#include "store/format.h"

namespace nv::store {

// What a run says of itself. A tool says nothing, nor does a run whose store holds a job.
struct User {
  Persists persists = Persists::kUnknown;
  // It was told so, and has not just taken the default.
  bool is_sure = false;
  // Names a program that starts afresh after its own clean exit. 0 for any other.
  uint64_t afresh_id = 0;
  // The store is that program's default one.
  bool has_own_store = false;
  // It goes on with the run of its parent, which has closed the store.
  bool goes_on = false;
};

struct Admission {
  Usage usage{};  // For while the run has the store.
  // Nothing in the store is wanted any more.
  bool discards = false;
  // These are for a program that starts afresh.
  Owner owner = kNoOwner;
  bool was_unfinished = false;
};

// Fails if the run could ruin what the store holds. Changes nothing.
bool admit(const User& user, const Superblock& found, const os::Text& path, Admission& admission,
           Error& error);

// Notes whether the program that has this owner is in the middle of a run.
void set_unfinished(Usage& usage, Owner owner, bool is_unfinished);

// As NVTHREADS_PERSIST spells it.
const char* name_of(Persists persists);

}  // namespace nv::store

// Spaces and pools, each a segment with an arena in it, and the catalogue that names them.
//
// Invariants:
//   - The catalogue alone says what exists, and changes in the caller's region. A segment that it does not
//     list is destroyed when this feature next starts.
//   - A thread is in a space, or has a pool attached, only while that cannot be destroyed.
//
// The functions of this folder are for the program's side of the gate, need a RuntimeScope, and return a
// negated errno value if they fail.
#pragma once

#include "features/spaces/current_space.h"
#include "store/error.h"

namespace nv::spaces {

// Call it once, when the store is open and the runtime awake; a failure is final. `identity` is the program's
// path, or empty for that of its executable.
bool start(std::string_view identity, store::Error& error);
// Whether this is a forked child of a program that had started. Needs no scope.
bool is_forked();

// After the calling thread has rolled back: takes it out of a space, and closes pools, that no longer exist.
void follow_roll_back();

// These return a segment. The first creates the program's main space if need be.
long enter_main_space();
long create_space();
// Where the main thread last was, or else the main space.
long enter_last_space();

long enter_space(SegmentId space);
long grant(SegmentId space, std::string_view program);
// Those that the program may enter, in order.
void list_spaces(os::Array<int>& spaces);

// A space is killed in two steps. After the first, nobody can enter it.
long unlist_space(SegmentId space);
void destroy_space(SegmentId space);

// While one exists, the calling thread is in that space, and no other can switch.
class Visit : os::Pinned {
 public:
  explicit Visit(SegmentId space);
  ~Visit();

  long error() const { return error_; }

 private:
  SegmentId home_;
  bool is_away_;
  long error_;
};

}  // namespace nv::spaces

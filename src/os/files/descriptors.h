// The descriptors that the runtime keeps in the program's table.
//
// They sit at high numbers, out of the program's way. The program may still dup2 over any number, so they are
// reached through slots, and move when they must.
#pragma once

#include <atomic>
#include <climits>

#include "os/pinned.h"
#include "os/state.h"

namespace nv::os {

struct DescriptorSlot {
  std::atomic<bool> taken{false};
  std::atomic<int> number{-1};
  std::atomic<int> users{0};
  std::atomic<bool> fixed{false};  // A seccomp filter knows its number, so it must not move.
};

// Keeps the descriptor from moving while a system call uses its number.
class PinnedDescriptor : Pinned {
 public:
  explicit PinnedDescriptor(DescriptorSlot& slot) : slot_(slot) {
    ++slot_.users;
    number_ = slot_.number.load();
  }
  ~PinnedDescriptor() { --slot_.users; }

  int number() const { return number_; }

 private:
  DescriptorSlot& slot_;
  int number_;
};

// Keeps a duplicate of `number`, closed on exec. Returns 0 or an error.
long keep_descriptor(int number, DescriptorSlot*& slot);
void drop_descriptor(DescriptorSlot& slot);

struct KeptDescriptors {
  std::atomic<int> lowest{INT_MAX};  // None has a smaller number.
  DescriptorSlot slots[1280];        // Two for each of 512 segments, and some to spare.
};
NV_EXTERN KeptDescriptors kept_descriptors;

// The smallest kept descriptor that is at least `number`, or -1.
int next_kept_descriptor(int number);

// The same among those that are fixed.
int next_fixed_descriptor(int number);

// Moves the kept descriptor of that number, if any, and leaves a duplicate for the caller to overwrite. Fails
// with EBUSY if it is fixed.
long vacate_descriptor(int number);

// For a forked child. Every File is then invalid, and must be forgotten rather than closed.
void close_kept_descriptors();
// For a process that has taken over the memory of another, and only some of its descriptors.
void forget_kept_descriptors_unless(bool (*has_come_back)(int number));

// For the same process, if one of those has come back under another number.
void renumber_kept_descriptor(int from, int to);

}  // namespace nv::os

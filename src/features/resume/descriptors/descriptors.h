// The job's table of descriptors.
#pragma once

#include "features/resume/descriptors/kinds.h"
#include "features/resume/image/environment.h"
#include "features/resume/image/handover.h"

namespace nv::resume {

void describe_descriptors(Description& description);

// The descriptors of a job, at other numbers until they are put in place.
class NewDescriptors {
 public:
  // The runtime's own get other numbers if theirs are not below the limit.
  void rebuild(Rebuilding& rebuilding, const InheritedDescriptors& inherited, const Continued& continued,
               rlim_t limit);
  const Renumbering& renumbering() const { return renumbering_; }
  // Adds one that is not the job's. Returns the number that it will have.
  int add_spare(int descriptor);
  // Closes all others, the runtime's too.
  void put_in_place() const;

 private:
  struct Move {
    int from;
    int to;
    bool closes_on_exec;
    bool is_held;
  };

  int find(int number) const;
  void move_held_below(rlim_t limit);

  os::ScopedArray<Move> moves_;  // In the order of their numbers.
  Renumbering renumbering_{};
};

// In the process that has been resumed.
void attach_to_descriptors(const Renumbering& renumbering);

}  // namespace nv::resume

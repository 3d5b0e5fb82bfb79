// The job's table of descriptors.
#pragma once

#include "resume/description.h"
#include "resume/job.h"

namespace nv::resume {

void describe_descriptors(Description& description);

// The descriptors of a job, at other numbers until they are put in place.
class NewDescriptors {
 public:
  // `is_continued` says, for each of `gifts`, whether it is the file that the job had, and so goes to its
  // offset.
  void rebuild(Rebuilding& rebuilding, const Gifts& gifts,
               const std::array<bool, std::tuple_size_v<Gifts>>& is_continued);
  // Adds one that is not the job's. Returns the number that it will have.
  int add_spare(int descriptor);
  // Closes all others, the runtime's too.
  void put_in_place() const;

 private:
  struct Move {
    int from;
    int to;
    bool closes_on_exec;
  };

  int find(int number) const;

  os::ScopedArray<Move> moves_;
};

// In the process that has been resumed.
void attach_to_descriptors();

}  // namespace nv::resume

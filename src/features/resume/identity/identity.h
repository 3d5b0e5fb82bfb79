// Which job a run is, and its claim to be the only one.
#pragma once

#include <span>

#include "features/resume/job.h"
#include "features/resume/undo/aside.h"
#include "os/memory.h"
#include "os/text.h"

namespace nv::resume {

// Fills in `job.identity`, once the root and the inherited descriptors are known.
void identify_job();
// Refuses to go on unless this run is that job.
void check_identity(const Identity& saved);

// The arguments that this process was started with.
class CommandLine {
 public:
  CommandLine() {
    const Opened file(os::Text::of("/proc/self/cmdline"), O_RDONLY);
    size_t size = 0;
    for (long count = 0; (count = file.call(SYS_read, &bytes_[size], bytes_.size() - size)) > 0;)
      size += count;
    for (std::string_view rest(bytes_.begin(), size); !rest.empty();)
      pointers_.push_back(os::take_until(rest, '\0').data());
    pointers_.push_back(nullptr);
  }

  // A null pointer follows them.
  std::span<const char* const> arguments() const { return {pointers_.begin(), pointers_.size() - 1}; }

 private:
  os::ScopedArray<char> bytes_{8 * kMiB};
  os::ScopedArray<const char*> pointers_;
};

// Keeps other runs from the job, by a lock on its store's log. The store's own lock is let go while the
// address space is replaced. And it is on a directory, which a shared file system may lock within one node
// only.
//
// Does nothing if it is claimed already, or the store has no log yet. Ends the program if another run has the
// job.
void claim_job();
// A descriptor that keeps the claim, or -1; and taking such a one over, in the process that has been resumed.
int copy_claim();
void adopt_claim(int descriptor);

// variables.cpp: what the environment says about which job a run is.
//
// Any variable may be what tells two tasks apart, but much of the environment changes from one login or node
// to the next. So all count but those that are known to describe such surroundings.

// The variables by which schedulers and launchers number tasks, with their values.
os::Text describe_task();

// Adds a line for each variable that counts: a checksum of its value, a space and its name.
void describe_variables(os::Array<char>& lines);
// The name of one that makes this run another task than the one with those lines, or an empty text. One that
// only one of the two has must be named by the program, an argument, or a file that is an argument.
os::Text find_other_variable(std::string_view lines);

}  // namespace nv::resume

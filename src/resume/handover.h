// Replacing this process's address space with the job's, the library's own included.
#pragma once

#include "resume/job.h"
#include "resume/manifest.h"
#include "resume/vdso.h"

namespace nv::resume {

// What the run that resumes a job tells the job's own copy of the library.
struct Handover {
  config::Settings settings;
  os::Text root;
  Gifts gifts;
  Vdso vdso;
  int claim;
};

// A list of system calls, and the code that makes them, at addresses that no job uses.
class Switch {
 public:
  Switch();

  Handover& handover() const;
  void plan(const os::File& memory, const Head& head);
  // Once the descriptors are in place. It calls the head's entry with the handover.
  [[noreturn]] void make(Address entry);

 private:
  struct Step {
    long call;
    std::array<long, 6> arguments;
  };
  struct Pending {
    size_t step;
    size_t path;
  };

  template <class... Arguments>
  void add(long call, Arguments... arguments) {
    steps_.push_back({call, {os::to_word(arguments)...}});
  }
  void move_vdso();

  os::ScopedArray<Step> steps_;
  os::ScopedArray<Pending> pending_;  // The mappings whose files have yet to be opened.
  os::ScopedArray<char> paths_;
};

}  // namespace nv::resume

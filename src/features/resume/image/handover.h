// Replacing this process's address space with the job's, the library's own included.
#pragma once

#include "arch/jumps.h"
#include "features/resume/image/manifest.h"
#include "features/resume/image/mappings.h"
#include "features/resume/image/vdso.h"
#include "features/resume/job.h"
#include "features/resume/loading/loader.h"
#include "features/resume/options.h"

namespace nv::resume {

// The runtime's descriptors that have come back under other numbers.
struct Renumbering {
  std::array<std::pair<int, int>, 256> pairs;
  size_t count;

  void add(int from, int to) { pairs[count++] = {from, to}; }
  std::span<const std::pair<int, int>> all() const { return {pairs.data(), count}; }
  int operator()(int number) const {
    const auto found = std::ranges::find(all(), number, &std::pair<int, int>::first);
    return found != all().end() ? found->second : number;
  }
};

// What the run that resumes a job tells the job's own copy of the library.
struct Handover {
  config::Settings settings;
  Options options;
  os::Text root;
  InheritedDescriptors inherited;
  uint64_t boot;
  Vdso vdso;
  Renumbering renumbering;
  int claim;
  Backlog backlog;
};

// Addresses that outlast the switch, for Backlog::pieces.
constexpr Address kPiecesPlace = os::kPrivateZone.end - 512 * kMiB;

// A list of system calls, and the code that makes them, at addresses that no job uses.
class Switch {
 public:
  Switch();

  Handover& handover() const;
  // Once the handover has the renumbering. `library` is the number that a copy of the library will have.
  void plan(const os::File& memory, const Head& head, int library);
  // Once the descriptors are in place. It calls the head's entry with the handover.
  [[noreturn]] void make(Address entry);

 private:
  using Step = arch::SystemCall;

  template <class... Arguments>
  void add(long call, Arguments... arguments) {
    steps_.push_back({call, {os::to_word(arguments)...}});
  }
  void move_vdso();
  void map_file(const SavedMapping& mapping, const os::Text& path);

  os::ScopedArray<Step> steps_;
  os::ScopedArray<char> paths_;
};

}  // namespace nv::resume

#include "process/memory/conversion/sharing.h"

#include <sys/resource.h>

#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"

namespace nv::process {
namespace {

constexpr size_t kStackStep = kMiB;
constexpr size_t kStackGap = kMiB;  // As the kernel keeps.

NV_SHARED_STATE(ByteRange, main_stack, /*fork=*/os::kKept, /*resume=*/os::kKept);

Address lowest_allowed() {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_STACK, &limit);
  return main_stack.end - align_down(std::min<size_t>(limit.rlim_cur, main_stack.end), kPageSize);
}

Address end_of_mapping_below(Address address) {
  const Entries below = mappings.overlapping({0, address});
  for (auto entry = below.end(); entry != below.begin();) {
    if ((--entry)->is_mapped()) return entry->range.end;
  }
  return 0;
}

}  // namespace

Address adopt_main_stack(ByteRange stack, Address previous_end) {
  main_stack = stack;
  const Address wanted = std::max({stack.begin - kStackStep / 4, lowest_allowed(), previous_end + kStackGap});
  main_stack.begin = std::min(stack.begin, wanted);
  return main_stack.begin;
}

bool is_in_main_stack(Address address) { return main_stack.contains(address); }

bool grow_main_stack(Address address) {
  if (address >= main_stack.begin || address < lowest_allowed()) return false;
  AddressSpaceChange change;
  if (address >= main_stack.begin) return true;
  const Address floor = std::max(lowest_allowed(), end_of_mapping_below(main_stack.begin) + kStackGap);
  Mapping model = mappings.first_in(main_stack);
  if (address < floor || (model.flags & MAP_GROWSDOWN) == 0) return false;
  if (model.advice.lock != Advice::kUnlocked) model.advice.lock = Advice::kLockedOnFault;
  // A step beyond the address, for the frames of signals and the buffers of system calls.
  const Address bottom = std::max(floor, align_down(address - std::min(address, kStackStep), kPageSize));
  if (os::failed(map_anonymous(change, bottom, main_stack.begin - bottom, MAP_FIXED_NOREPLACE, model)))
    return false;
  main_stack.begin = bottom;
  return true;
}

}  // namespace nv::process

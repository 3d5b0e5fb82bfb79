// Eventfds, with their counts.
#include <sys/eventfd.h>

#include "features/resume/descriptors/kinds.h"

namespace nv::resume {
namespace {

bool is_eventfd(const Found& found) { return found.path.view() == "anon_inode:[eventfd]"; }

// Before Linux 6.5, only reading tells a semaphore, which gives 1 however much it holds.
void save_eventfd(const Found& found, Description& description) {
  const uint64_t count = os::read_fact(found.number, "eventfd-count:", 16).value_or(0);
  std::optional<bool> is_semaphore;
  os::for_each_fact(found.number,
                    "eventfd-semaphore:", [&](std::string_view text) { is_semaphore = text.ends_with('1'); });
  if (!is_semaphore) {
    const uint64_t added = count < 2 ? 2 : 0;
    uint64_t taken = 0;
    os::sys(SYS_write, found.number, &added, sizeof added);
    os::sys(SYS_read, found.number, &taken, sizeof taken);
    is_semaphore = taken == 1;
    if (taken < added) {
      os::sys(SYS_read, found.number, &taken, sizeof taken);
    } else if (taken -= added; taken != 0) {
      os::sys(SYS_write, found.number, &taken, sizeof taken);
    }
  }
  description.descriptors.put(count);
  description.descriptors.put(*is_semaphore);
}

long reopen_eventfd(int /*flags*/, Rebuilding& rebuilding) {
  const auto count = rebuilding.descriptors.take<uint64_t>();
  const long made =
      os::sys(SYS_eventfd2, 0, EFD_CLOEXEC | (rebuilding.descriptors.take<bool>() ? EFD_SEMAPHORE : 0));
  os::sys(SYS_write, made, &count, sizeof count);
  return made;
}

}  // namespace

constexpr Kind kEventfd{is_eventfd, save_eventfd, reopen_eventfd};

}  // namespace nv::resume

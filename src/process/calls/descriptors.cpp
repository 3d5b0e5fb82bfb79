// Keeping the runtime's descriptors out of the program's reach.
#include "os/files/descriptors.h"

#include <fcntl.h>

#include <climits>

#include "process/calls/calls.h"
#include "process/memory/address_space.h"
#include "process/procfs/watched.h"
#include "process/signals/signalfd.h"

namespace nv::process {
namespace {

bool is_ours(int descriptor) { return descriptor >= 0 && os::next_kept_descriptor(descriptor) == descriptor; }

}  // namespace

long on_close(Call& call) {
  if (is_ours(call.integer(0))) return -EBADF;
  forget_signalfds(call[0], call[0]);
  return pass(call);
}

long on_close_range(Call& call) {
  constexpr long kUnshare = 2;
  const auto last = static_cast<unsigned>(call[1]);
  auto first = static_cast<unsigned>(call[0]);
  if ((call[2] & ~kUnshare) != 0 || first > last) return call_directly(call);
  forget_signalfds(first, last);
  for (long flags = call[2];; flags = 0) {
    const int kept = first > INT_MAX ? -1 : os::next_kept_descriptor(static_cast<int>(first));
    const bool reaches_ours = kept >= 0 && static_cast<unsigned>(kept) <= last;
    if (!reaches_ours) return os::sys(SYS_close_range, first, last, flags);
    const long result =
        first < static_cast<unsigned>(kept) ? os::sys(SYS_close_range, first, kept - 1, flags) : 0;
    first = kept + 1;
    if (result != 0 || first > last) return result;
  }
}

long on_dup_onto(Call& call) {
  if (is_ours(call.integer(0))) return -EBADF;
  if (call.integer(0) == call.integer(1) || os::sys(SYS_fcntl, call[0], F_GETFD) < 0)
    return call_directly(call);
  if (const long result = os::vacate_descriptor(call.integer(1)); result != 0) return result;
  forget_signalfds(call[1], call[1]);
  return on_dup(call);
}

long on_dup(Call& call) {
  const bool duplicates =
      call.number != SYS_fcntl || call.integer(1) == F_DUPFD || call.integer(1) == F_DUPFD_CLOEXEC;
  // A seal depends on the mappings that exist, and forbids threads to map the file later.
  if (!duplicates && call.integer(1) == F_ADD_SEALS) end_stale_mappings();
  if (!duplicates) return pass(call);
  const long copy = call_directly(call);
  if (copy >= 0) note_duplicate(call.integer(0), static_cast<int>(copy));
  if (is_watched(call[0])) watch_descriptor(copy);
  return copy;
}

}  // namespace nv::process

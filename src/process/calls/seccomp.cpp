#include "process/calls/seccomp.h"

#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/life/supervisor.h"
#include "process/signals/stops.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

struct Filter {
  long flags;
  bool no_new_privileges;
  uint16_t length;
  sock_filter rules[BPF_MAXINSNS];
};

// Added to only while the world is stopped. In a forked child the kernel sees to them all.
struct Filters {
  Filter all[16];
  std::atomic<size_t> count;

  void clear() { count = 0; }
};
NV_SHARED_STATE(Filters, filters, /*fork=*/&Filters::clear, /*resume=*/os::kKept);

struct OwnFilters {
  size_t installed;
  bool has_others;
};
NV_THREAD_STATE(OwnFilters, own_filters, /*fork=*/os::kReset, /*resume=*/os::kKept);

long install(Filter& filter) {
  if (filter.no_new_privileges) os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const sock_fprog program{filter.length, filter.rules};
  return os::sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter.flags, &program);
}

long install_everywhere(const Call& call) {
  const WorldStop stop(Caller::kProgramThread);
  if (filters.count == std::size(filters.all)) return -ENOMEM;
  Filter& filter = filters.all[filters.count];
  sock_fprog program{};
  if (!read_user(program, call[2])) return -EFAULT;
  if (program.len > BPF_MAXINSNS || (call[1] & SECCOMP_FILTER_FLAG_NEW_LISTENER) != 0) return -EINVAL;
  if (!nv_copy(filter.rules, program.filter, program.len * sizeof(sock_filter))) return -EFAULT;
  filter.flags = call[1];
  filter.no_new_privileges = os::sys(SYS_prctl, PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
  filter.length = program.len;
  // That covers the main thread and the runtime's own.
  return on_supervisor([] {
    end_sentry();
    const long installed_there = install(filters.all[filters.count]);
    if (installed_there == 0) ++filters.count;
    return installed_there;
  });
}

}  // namespace

void follow_filters() {
  for (; own_filters.installed < filters.count; ++own_filters.installed) {
    const long result = self.index == kMainThread ? 0 : install(filters.all[own_filters.installed]);
    if (result != 0) os::fatal("cannot give a thread the program's seccomp filter: ", os::Errno{result});
  }
}

bool has_own_filter() { return own_filters.has_others; }

bool has_filter() { return own_filters.has_others || filters.count != 0; }

bool has_filter_everywhere() { return filters.count != 0; }

void note_own_filter() { own_filters.has_others = true; }

long on_seccomp(Call& call) {
  const bool by_prctl = call.number == SYS_prctl;
  if (!by_prctl && call[0] == SECCOMP_SET_MODE_FILTER && (call[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0) {
    return install_everywhere(call);
  }
  const long result = on_opaque_call(call);
  own_filters.has_others |= result >= 0 && (by_prctl || call[0] <= SECCOMP_SET_MODE_FILTER);
  return result;
}

}  // namespace nv::process

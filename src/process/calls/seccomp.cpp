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

// Added to only while the world is stopped.
constinit Filter filters[16] = {};
constinit std::atomic<size_t> filter_count{0};
NV_PER_THREAD size_t installed = 0;
NV_PER_THREAD bool own_filter = false;

long install(Filter& filter) {
  if (filter.no_new_privileges) os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const sock_fprog program{filter.length, filter.rules};
  return os::sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter.flags, &program);
}

long install_everywhere(const Call& call) {
  const WorldStop stop(Caller::kProgramThread);
  if (filter_count == std::size(filters)) return -ENOMEM;
  Filter& filter = filters[filter_count];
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
    const long installed_there = install(filters[filter_count]);
    if (installed_there == 0) ++filter_count;
    return installed_there;
  });
}

}  // namespace

void follow_filters() {
  for (; installed < filter_count; ++installed) {
    const long result = self.index == kMainThread ? 0 : install(filters[installed]);
    if (result != 0) os::fatal("cannot give a thread the program's seccomp filter: ", os::Errno{result});
  }
}

bool has_own_filter() { return own_filter; }

bool has_filter() { return own_filter || filter_count != 0; }

bool has_filter_everywhere() { return filter_count != 0; }

void note_own_filter() { own_filter = true; }

void forget_filters() {
  filter_count = installed = 0;
  own_filter = false;
}

long on_seccomp(Call& call) {
  const bool by_prctl = call.number == SYS_prctl;
  if (!by_prctl && call[0] == SECCOMP_SET_MODE_FILTER && (call[1] & SECCOMP_FILTER_FLAG_TSYNC) != 0) {
    return install_everywhere(call);
  }
  const long result = on_opaque_call(call);
  own_filter |= result >= 0 && (by_prctl || call[0] <= SECCOMP_SET_MODE_FILTER);
  return result;
}

}  // namespace nv::process

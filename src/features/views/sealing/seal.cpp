#include "features/views/sealing/seal.h"

#include <linux/capability.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>

#include "commit/commit.h"
#include "commit/segments/restrictions.h"
#include "features/views/access.h"
#include "process/calls/seccomp.h"
#include "process/life/backtrace.h"
#include "process/life/parking.h"

namespace nv::views {
namespace {

using Directories = std::array<os::Text, 2>;
NV_SHARED_STATE(Directories, store_directories, /*fork=*/os::kKept, /*resume=*/os::kKept);

void check(long result, const char* step) {
  if (os::failed(result)) os::fatal("cannot seal view ", own_view, " (", step, "): ", os::Errno{result});
}

// PROT_NONE would not be enough: /proc/self/mem reads through it.
void unmap_what_is_denied() {
  Address from = kDomainZone.begin;
  const auto keep = [&](ByteRange range) {
    if (from < range.begin) check(os::replace_with_nothing({from, range.begin}), "mmap");
    from = range.end;
  };
  for (DomainId domain = 0; domain < kFirstPersistent; ++domain) {
    if ((applied.held[domain] & kAllocate) != 0) keep(arena_of(domain).metadata());
    if (protection_of(applied.held[domain]) != PROT_NONE)
      keep({std::max(arena_of(domain).data().begin, hidden_part(domain).end), slot_of(domain).end});
  }
  keep({kDomainZone.end, kDomainZone.end});
}

// The C library has every thread change its user together, and ends the program if one cannot.
void drop_capabilities() {
  constexpr uint32_t kKept =
      1U << CAP_SETUID | 1U << CAP_SETGID | 1U << CAP_KILL | 1U << CAP_NET_BIND_SERVICE;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  check(os::sys(SYS_capget, &header, &sets[0]), "capget");
  sets[0] = {sets[0].effective & kKept, sets[0].permitted & kKept, 0};
  sets[1] = {};
  check(os::sys(SYS_capset, &header, &sets[0]), "capset");
}

}  // namespace

long prepare_to_seal() {
  const uint32_t action = SECCOMP_RET_ERRNO;
  if (os::sys(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) != 0) {
    os::warn("a view cannot be sealed without seccomp");
    return -ENOTSUP;
  }
  if (commit::page_policy->logs_releases) {
    os::warn("a view cannot be sealed with ", commit::page_policy->name,
             " pages, where each thread writes the log: set NVTHREADS_PAGES=shared");
    return -ENOTSUP;
  }
  process::load_unwinder();
  process::stop_parking();
  if (store_directories[0].empty()) store_directories = commit::prepare_for_confinement();
  return 0;
}

void seal_thread() {
  commit::confine_thread();
  unmap_what_is_denied();
  check(os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
  const bool may_open = keep_from_files({"/proc", store_directories[0].view(), store_directories[1].view()});
  drop_capabilities();
  check(filter_system_calls(may_open), "seccomp");
  process::note_own_filter();
}

bool is_thread_sealed() { return commit::is_confined(); }

}  // namespace nv::views

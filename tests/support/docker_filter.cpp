#include "support/docker_filter.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <memory>
#include <sstream>

#include "support/descriptor.h"

namespace nvtest {
namespace {

// Calls that the profile leaves out, or allows only with a capability that containers lack by default.
constexpr const char* kDeniedCalls =
    "_sysctl acct add_key afs_syscall bpf clock_settime create_module delete_module fanotify_init "
    "finit_module fsconfig fsmount fsopen fspick get_kernel_syms get_mempolicy getpmsg init_module "
    "io_uring_enter io_uring_register io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl "
    "lookup_dcookie mbind migrate_pages mount mount_setattr move_mount move_pages nfsservctl "
    "open_by_handle_at open_tree perf_event_open pidfd_getfd pivot_root process_madvise putpmsg "
    "query_module quotactl quotactl_fd reboot request_key security set_mempolicy set_mempolicy_home_node "
    "setdomainname sethostname setns settimeofday swapoff swapon sysfs syslog tuxcall umount2 unshare "
    "uselib userfaultfd ustat vhangup vmsplice vserver";

// The profile is an allow list, so calls that are newer than it fail too.
constexpr int kFirstUnknownCall = SYS_futex_waitv + 1;
constexpr int kLastUnknownCall = 511;

void deny(scmp_filter_ctx filter, int call, int error, std::initializer_list<scmp_arg_cmp> conditions = {}) {
  const int result =
      seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, conditions.size(), conditions.begin());
  if (result < 0) throw std::system_error(-result, std::generic_category(), "deny " + std::to_string(call));
}

scmp_arg_cmp first_argument_has(scmp_datum_t mask, scmp_datum_t value) {
  return {.arg = 0, .op = SCMP_CMP_MASKED_EQ, .datum_a = mask, .datum_b = value};
}

void add_rules(scmp_filter_ctx filter) {
  std::istringstream names(kDeniedCalls);
  for (std::string name; names >> name;) {
    // An old libseccomp does not know the newest of them.
    const int call = seccomp_syscall_resolve_name(name.c_str());
    if (call != __NR_SCMP_ERROR) deny(filter, call, EPERM);
  }
  for (int call = kFirstUnknownCall; call <= kLastUnknownCall; call++) deny(filter, call, ENOSYS);

  // A filter cannot read clone3's flags. ENOSYS makes glibc fall back to clone.
  deny(filter, SYS_clone3, ENOSYS);
  for (const scmp_datum_t flag : {CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER,
                                  CLONE_NEWPID, CLONE_NEWNET}) {
    deny(filter, SYS_clone, EPERM, {first_argument_has(flag, flag)});
  }

  // The top bit tells a change from the query, 0xffffffff, which is allowed.
  constexpr scmp_datum_t kQueryBit = 1U << 31;
  for (const scmp_datum_t flag : {ADDR_NO_RANDOMIZE, MMAP_PAGE_ZERO, ADDR_COMPAT_LAYOUT, READ_IMPLIES_EXEC,
                                  ADDR_LIMIT_32BIT, ADDR_LIMIT_3GB}) {
    deny(filter, SYS_personality, EPERM, {first_argument_has(flag | kQueryBit, flag)});
  }
  deny(filter, SYS_socket, EPERM, {first_argument_has(UINT32_MAX, AF_VSOCK)});
}

std::vector<sock_filter> compile() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  add_rules(filter.get());

  const Descriptor file(or_throw(memfd_create("filter", MFD_CLOEXEC), "memfd_create"));
  or_throw(seccomp_export_bpf(filter.get(), file.get()), "seccomp_export_bpf");
  const off_t size = or_throw(lseek(file.get(), 0, SEEK_END), "lseek");
  std::vector<sock_filter> program(size / sizeof(sock_filter));
  or_throw(pread(file.get(), program.data(), size, 0), "read the filter");
  return program;
}

}  // namespace

const std::vector<sock_filter>& docker_filter() {
  static const std::vector<sock_filter> filter = compile();
  return filter;
}

bool install_filter(const std::vector<sock_filter>& filter) {
  const sock_fprog program = {static_cast<unsigned short>(filter.size()),
                              const_cast<sock_filter*>(filter.data())};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace nvtest

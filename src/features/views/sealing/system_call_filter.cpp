// The seccomp filter of a sealed thread.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>

#include "commit/commit.h"
#include "features/views/ids.h"
#include "features/views/sealing/seal.h"
#include "os/files/descriptors.h"
#include "os/syscall.h"

namespace nv::views {
namespace {

using Numbers = std::initializer_list<long>;

constexpr ByteRange kFrozenRanges[] = {kDomainZone, {os::kPersistentZone.begin, commit::kClientZone}};

class FilterBuilder {
 public:
  FilterBuilder() {
    load(offsetof(seccomp_data, arch));
    deny_unless(BPF_JEQ, arch::kAuditArch);
    load(offsetof(seccomp_data, nr));
  }

  // Allows the calls, unless one of the checks that `add_checks` makes denies them.
  template <class Checks>
  void allow(Numbers numbers, Checks add_checks) {
    for (size_t left = numbers.size(); const long number : numbers) jump(BPF_JEQ, number, left--, 0);
    const size_t skip = code_.size();
    add(BPF_JMP | BPF_JA, 0);
    add_checks();
    add(BPF_RET, SECCOMP_RET_ALLOW);
    code_[skip].k = code_.size() - skip - 1;
  }
  void allow(Numbers numbers) {
    allow(numbers, [] {});
  }
  void allow_with_descriptors(Numbers numbers, Numbers arguments) {
    allow(numbers,
          [&] { std::ranges::for_each(arguments, [&](long argument) { deny_fixed_descriptor(argument); }); });
  }

  void load_low(size_t argument) { load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t)); }
  void load_high(size_t argument) {
    load(offsetof(seccomp_data, args) + argument * sizeof(uint64_t) + sizeof(uint32_t));
  }
  void mask(uint32_t bits) { add(BPF_ALU | BPF_AND, bits); }
  void deny() { add(BPF_RET, kDenial); }
  void deny_if(int test, uint32_t value) { return_if(true, test, value, kDenial); }
  void deny_unless(int test, uint32_t value) { return_if(false, test, value, kDenial); }
  void allow_if(int test, uint32_t value) { return_if(true, test, value, SECCOMP_RET_ALLOW); }
  void allow_unless(int test, uint32_t value) { return_if(false, test, value, SECCOMP_RET_ALLOW); }

  void deny_fixed_descriptor(size_t argument) {
    for (int fixed = -1; (fixed = os::next_fixed_descriptor(fixed + 1)) >= 0;) {
      load_low(argument);
      deny_if(BPF_JEQ, fixed);
    }
  }

  // It compares the upper halves alone, and so also denies a range that ends within 8 GiB below.
  void deny_frozen_range(size_t address, size_t size) {
    load_high(size);
    deny_if(BPF_JGE, 1 << 15);
    add(BPF_MISC | BPF_TAX, 0);
    for (const ByteRange& frozen : kFrozenRanges) {
      load_high(address);
      jump(BPF_JGE, frozen.end >> 32, 3, 0);
      add(BPF_ALU | BPF_ADD | BPF_X, 0);
      deny_if(BPF_JGE, (frozen.begin >> 32) - 1);
    }
  }

  long install() {
    deny();
    const sock_fprog program{static_cast<uint16_t>(code_.size()), code_.begin()};
    return os::sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
  }

 private:
  static constexpr uint32_t kDenial = SECCOMP_RET_ERRNO | EPERM;

  void return_if(bool holds, int test, uint32_t value, uint32_t action) {
    jump(test, value, holds ? 0 : 1, holds ? 1 : 0);
    add(BPF_RET, action);
  }

  void add(int operation, uint32_t value) {
    code_.push_back({static_cast<uint16_t>(operation), 0, 0, value});
  }
  void load(size_t offset) { add(BPF_LD | BPF_W | BPF_ABS, offset); }
  void jump(int test, uint32_t value, uint8_t if_true, uint8_t if_false) {
    code_.push_back({static_cast<uint16_t>(BPF_JMP | test), if_true, if_false, value});
  }

  os::ScopedArray<sock_filter> code_;
};

void allow_descriptor_calls(FilterBuilder& filter) {
  filter.allow_with_descriptors(
      {SYS_read,      SYS_write,     SYS_pread64, SYS_pwrite64,  SYS_readv,     SYS_writev,
       SYS_preadv,    SYS_pwritev,   SYS_preadv2, SYS_pwritev2,  SYS_lseek,     SYS_close,
       SYS_dup,       SYS_fcntl,     SYS_flock,   SYS_fsync,     SYS_fdatasync, SYS_ftruncate,
       SYS_fallocate, SYS_fadvise64, SYS_fchmod,  SYS_getdents64},
      {0});
  filter.allow_with_descriptors({SYS_dup2, SYS_dup3, SYS_sendfile, SYS_tee}, {0, 1});
  filter.allow_with_descriptors({SYS_splice, SYS_copy_file_range}, {0, 2});
  // Terminals and sockets. Some of the others take a second descriptor.
  filter.allow({SYS_ioctl}, [&] {
    filter.load_low(1);
    filter.mask(0xff00);
    filter.allow_if(BPF_JEQ, 'T' << 8);
    filter.deny_unless(BPF_JEQ, 0x8900);
  });
  // These can carry descriptors, where a filter cannot see them.
  if (os::next_fixed_descriptor(0) < 0) filter.allow({SYS_sendmsg, SYS_sendmmsg});
}

void allow_memory_calls(FilterBuilder& filter) {
  filter.allow({SYS_mmap}, [&] {
    filter.deny_fixed_descriptor(4);
    filter.load_low(3);
    filter.allow_unless(BPF_JSET, MAP_FIXED);
    filter.deny_frozen_range(0, 1);
  });
  filter.allow({SYS_mprotect}, [&] {
    filter.load_low(2);
    filter.allow_if(BPF_JEQ, PROT_NONE);
    filter.deny_frozen_range(0, 1);
  });
  filter.allow({SYS_munmap, SYS_madvise}, [&] { filter.deny_frozen_range(0, 1); });
  filter.allow({SYS_mremap}, [&] {
    filter.deny_frozen_range(0, 1);
    filter.load_low(3);
    filter.allow_unless(BPF_JSET, MREMAP_FIXED);
    filter.deny_frozen_range(4, 2);
  });
  filter.allow({SYS_brk, SYS_msync, SYS_mincore, SYS_mlock, SYS_mlock2, SYS_munlock, SYS_memfd_create,
                SYS_membarrier, SYS_shmat, SYS_shmdt, SYS_shmctl});
}

void allow_file_calls(FilterBuilder& filter) {
  filter.allow({SYS_creat, SYS_mkdir, SYS_mkdirat, SYS_rmdir, SYS_unlink, SYS_unlinkat, SYS_rename,
                SYS_renameat, SYS_renameat2, SYS_umask});
  // Landlock lets through a mode that neither reads nor writes, and that can still truncate.
  for (const auto& [number, flags] : {std::pair{SYS_open, 1}, {SYS_openat, 2}}) {
    filter.allow({number}, [&filter, argument = flags] {
      filter.load_low(argument);
      filter.mask(O_ACCMODE);
      filter.deny_if(BPF_JEQ, O_ACCMODE);
    });
  }
}

void allow_plain_calls(FilterBuilder& filter) {
  // Waiting, and the time.
  filter.allow({SYS_futex,
                SYS_poll,
                SYS_ppoll,
                SYS_select,
                SYS_pselect6,
                SYS_epoll_create,
                SYS_epoll_create1,
                SYS_epoll_ctl,
                SYS_epoll_wait,
                SYS_epoll_pwait,
                SYS_epoll_pwait2,
                SYS_nanosleep,
                SYS_clock_nanosleep,
                SYS_pause,
                SYS_sched_yield,
                SYS_clock_gettime,
                SYS_clock_getres,
                SYS_gettimeofday,
                SYS_time,
                SYS_times,
                SYS_timerfd_create,
                SYS_timerfd_settime,
                SYS_timerfd_gettime,
                SYS_timer_create,
                SYS_timer_settime,
                SYS_timer_gettime,
                SYS_timer_getoverrun,
                SYS_timer_delete,
                SYS_setitimer,
                SYS_getitimer,
                SYS_restart_syscall});
  // Sockets and pipes.
  filter.allow({SYS_socket,     SYS_socketpair, SYS_bind,        SYS_listen,      SYS_accept,
                SYS_accept4,    SYS_connect,    SYS_shutdown,    SYS_sendto,      SYS_recvfrom,
                SYS_recvmsg,    SYS_recvmmsg,   SYS_getsockname, SYS_getpeername, SYS_getsockopt,
                SYS_setsockopt, SYS_pipe,       SYS_pipe2,       SYS_eventfd,     SYS_eventfd2});
  // Signals.
  filter.allow({SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
                SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo,
                SYS_sigaltstack, SYS_signalfd4, SYS_kill, SYS_tkill, SYS_tgkill});
  // The thread itself. Without capabilities, prctl and seccomp can only restrict it further.
  filter.allow({SYS_exit,
                SYS_exit_group,
                SYS_set_tid_address,
                SYS_set_robust_list,
                SYS_get_robust_list,
                SYS_rseq,
                SYS_prctl,
                SYS_arch_prctl,
                SYS_seccomp,
                SYS_getpid,
                SYS_getppid,
                SYS_gettid,
                SYS_getpgid,
                SYS_getpgrp,
                SYS_getsid,
                SYS_getuid,
                SYS_geteuid,
                SYS_getresuid,
                SYS_getgid,
                SYS_getegid,
                SYS_getresgid,
                SYS_getgroups,
                SYS_capget,
                SYS_setuid,
                SYS_setreuid,
                SYS_setresuid,
                SYS_setgid,
                SYS_setregid,
                SYS_setresgid,
                SYS_setgroups,
                SYS_getrlimit,
                SYS_prlimit64,
                SYS_getrusage,
                SYS_getpriority,
                SYS_setpriority,
                SYS_sched_getaffinity,
                SYS_sched_setaffinity,
                SYS_sched_getparam,
                SYS_sched_getscheduler,
                SYS_sched_get_priority_min,
                SYS_sched_get_priority_max,
                SYS_getcpu});
  // Questions.
  filter.allow({SYS_stat, SYS_lstat, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs,
                SYS_access, SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getcwd,
                SYS_uname, SYS_sysinfo, SYS_getrandom});
  filter.allow({SYS_clone}, [&] {
    filter.load_low(0);
    filter.deny_if(BPF_JSET, CLONE_NEWUSER | CLONE_PIDFD | CLONE_PTRACE);
  });
}

}  // namespace

long filter_system_calls(bool may_open) {
  FilterBuilder filter;
  allow_descriptor_calls(filter);
  allow_memory_calls(filter);
  allow_plain_calls(filter);
  if (may_open) allow_file_calls(filter);
  return filter.install();
}

}  // namespace nv::views

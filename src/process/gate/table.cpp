#include "process/gate/table.h"

#include "process/calls/calls.h"
#include "process/gate/plain_calls.h"

namespace nv::process {
namespace {

constexpr Buffer in(uint8_t pointer, uint8_t count, uint16_t unit = 1) {
  return {Shape::kIn, pointer, count, unit};
}
constexpr Buffer out(uint8_t pointer, uint8_t count, uint16_t unit = 1) {
  return {Shape::kOut, pointer, count, unit};
}
constexpr Buffer in_fixed(uint8_t pointer, uint16_t size) { return in(pointer, kNoArgument, size); }
constexpr Buffer out_fixed(uint8_t pointer, uint16_t size) { return out(pointer, kNoArgument, size); }
constexpr Buffer path(uint8_t pointer) { return in_fixed(pointer, kPageSize); }
constexpr Buffer sized_at(uint8_t pointer) {
  return {Shape::kOutSizedAt, pointer, static_cast<uint8_t>(pointer + 1)};
}
constexpr Buffer kVectorIn{Shape::kVectorIn, 1, 2};
constexpr Buffer kVectorOut{Shape::kVectorOut, 1, 2};

class TableBuilder {
 public:
  using Numbers = std::initializer_list<long>;

  constexpr void describe(Numbers numbers, int traits, Buffer a = {}, Buffer b = {}, Buffer c = {}) {
    const bool indirect = std::max({a.shape, b.shape, c.shape}) >= Shape::kVectorIn;
    mark(numbers, traits | (indirect ? kIndirect : 0));
    for (const long number : numbers) std::ranges::copy(std::array{a, b, c}, table[number].buffers);
  }
  constexpr void mark(Numbers numbers, int traits) {
    for (const long number : numbers) {
      table[number].traits |= traits;
      is_decided[number] = true;
    }
  }
  constexpr void timed(Numbers numbers, Trait unit, uint8_t argument) {
    mark(numbers, unit);
    for (const long number : numbers) table[number].timeout = argument;
  }
  constexpr void handle(Numbers numbers, long (*handler)(Call&), int traits = 0) {
    mark(numbers, traits);
    for (const long number : numbers) table[number].handler = handler;
  }

  std::array<Spec, kSyscallCount + 1> table{};
  std::array<bool, kSyscallCount + 1> is_decided{};
};

constexpr void add_transfers(TableBuilder& t) {
  constexpr int kReads = kDescribed | kWaits;
  constexpr int kWrites = kDescribed | kWakes;
  t.describe({SYS_read, SYS_pread64, SYS_getdents, SYS_getdents64}, kReads, out(1, 2));
  t.describe({SYS_readv, SYS_preadv, SYS_preadv2}, kReads, kVectorOut);
  t.describe({SYS_recvfrom}, kReads, out(1, 2), sized_at(4));
  t.describe({SYS_recvmsg}, kReads, {Shape::kMessagesOut, 1});
  t.describe({SYS_recvmmsg}, kReads, {Shape::kMessagesOut, 1, 2}, out_fixed(4, 16));
  t.describe({SYS_write, SYS_pwrite64}, kWrites, in(1, 2));
  t.describe({SYS_writev, SYS_pwritev, SYS_pwritev2}, kWrites, kVectorIn);
  t.describe({SYS_sendto}, kWrites, in(1, 2), in(4, 5));
  t.describe({SYS_sendmsg}, kWrites, {Shape::kMessagesIn, 1});
  t.describe({SYS_sendmmsg}, kWrites, {Shape::kMessagesIn, 1, 2});
  t.describe({SYS_vmsplice}, kWrites | kWaits, kVectorOut);
  t.describe({SYS_accept, SYS_accept4}, kReads, sized_at(1));
  t.describe({SYS_getsockopt}, kDescribed, sized_at(3));
  t.describe({SYS_setsockopt}, kDescribed, in(3, 4));
  // A message starts with a type that its size does not count. The default of a page per argument covers
  // that.
  t.describe({SYS_msgrcv}, kWaits, out(1, 2, 2));
  t.describe({SYS_msgsnd}, kWakes, in(1, 2, 2));
  t.describe({SYS_mq_timedreceive}, kWaits, out(1, 2));
  t.describe({SYS_mq_timedsend}, kWakes, in(1, 2));
  t.mark({SYS_read, SYS_write, SYS_pread64, SYS_pwrite64, SYS_sendto, SYS_futex, SYS_lseek, SYS_fstat,
          SYS_newfstatat, SYS_sched_yield, SYS_poll, SYS_epoll_wait},
         kRetriesWhole);
  t.mark({SYS_connect, SYS_shutdown, SYS_semop, SYS_semtimedop, SYS_flock}, kWakes | kWaits);
  // With a handler they stay off the fast path, which acquires only after a call.
  t.handle({SYS_sendfile, SYS_copy_file_range}, pass, kWakes | kWaits);
  t.handle({SYS_splice, SYS_tee}, on_splice, kWakes | kWaits);
}

constexpr void add_queries(TableBuilder& t) {
  t.describe({SYS_open, SYS_access, SYS_unlink, SYS_mkdir, SYS_chdir}, kDescribed, path(0));
  t.describe({SYS_openat, SYS_faccessat, SYS_unlinkat}, kDescribed, path(1));
  t.describe({SYS_stat, SYS_lstat}, kDescribed, path(0), out_fixed(1, 144));
  t.describe({SYS_fstat}, kDescribed, out_fixed(1, 144));
  t.describe({SYS_newfstatat}, kDescribed, path(1), out_fixed(2, 144));
  t.describe({SYS_statx}, kDescribed, path(1), out_fixed(4, 256));
  t.describe({SYS_lseek, SYS_fsync, SYS_fdatasync, SYS_ftruncate, SYS_sched_yield, SYS_close}, kDescribed);
  t.describe(
      {SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_umask},
      kDescribed | kNeverBlocks);
  t.describe({SYS_getrandom, SYS_getcwd}, kDescribed, out(0, 1));
  t.describe({SYS_readlink, SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_syslog}, 0, out(1, 2));
  t.describe({SYS_readlinkat, SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr}, 0, out(2, 3));
  t.describe({SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr}, 0, in(2, 3));
  t.describe({SYS_getgroups}, kDescribed, out(1, 0, 4));
  t.describe({SYS_setgroups}, kDescribed, in(1, 0, 4));
  t.describe({SYS_sched_getaffinity}, kDescribed, out(2, 1));
}

constexpr void add_waits(TableBuilder& t) {
  t.describe({SYS_poll}, kDescribed | kWaits, out(0, 1, 8));
  t.describe({SYS_ppoll}, kDescribed | kWaits, out(0, 1, 8), out_fixed(2, 16));
  t.describe({SYS_select, SYS_pselect6}, kWaits, out(1, 0), out(2, 0), out(3, 0));
  t.describe({SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2}, kDescribed | kWaits, out(1, 2, 12));
  t.describe({SYS_epoll_ctl}, kDescribed | kWakes, in_fixed(3, 12));
  t.describe({SYS_nanosleep}, kDescribed, out_fixed(1, 16));
  t.describe({SYS_clock_nanosleep}, kDescribed, in_fixed(2, 16), out_fixed(3, 16));
  t.timed({SYS_poll}, kMilliseconds, 2);
  t.timed({SYS_epoll_wait, SYS_epoll_pwait}, kMilliseconds, 3);
  t.timed({SYS_nanosleep}, kTimespec, 0);
  t.timed({SYS_clock_nanosleep}, kTimespec, 2);
  t.timed({SYS_epoll_pwait2, SYS_semtimedop, SYS_futex}, kTimespec, 3);
  t.handle({SYS_futex}, on_futex, kDescribed | kWakes | kWaits);
}

constexpr void add_memory(TableBuilder& t) {
  t.handle({SYS_mmap}, on_mmap);
  t.handle({SYS_munmap}, on_munmap);
  t.handle({SYS_mprotect, SYS_pkey_mprotect}, on_mprotect);
  t.handle({SYS_mremap}, on_mremap);
  t.handle({SYS_remap_file_pages}, on_remap_file_pages);
  t.handle({SYS_madvise}, on_madvise, kDescribed);
  t.handle({SYS_process_madvise}, on_process_madvise);
  t.handle({SYS_mlock, SYS_mlock2, SYS_munlock}, on_mlock, kDescribed);
  t.handle({SYS_mlockall, SYS_munlockall}, on_mlockall);
  t.describe({SYS_mbind}, kDescribed, in(3, 4));
  t.handle({SYS_mbind}, on_mbind);
  t.handle({number::kMseal}, on_mseal);
  t.mark({SYS_msync, number::kSetMempolicyHomeNode}, kDescribed);
  t.handle({SYS_brk}, on_brk);
  t.handle({SYS_shmat}, on_shmat);
  t.handle({SYS_shmdt}, on_shmdt);
  t.handle({SYS_membarrier}, on_membarrier);
  t.handle({SYS_ioctl}, on_ioctl);
  t.handle({SYS_bpf, SYS_keyctl, SYS_ptrace, SYS_semctl, SYS_mincore, SYS_move_pages, SYS_quotactl,
            SYS_quotactl_fd, number::kStatmount, number::kListmount, number::kListns, number::kSetxattrat,
            number::kGetxattrat, number::kListxattrat},
           on_opaque_call);
  t.handle({SYS_io_uring_setup}, on_ring_setup);
  t.handle({SYS_io_uring_register}, on_ring_register, kWakes | kWaits);
  t.handle({SYS_io_uring_enter}, on_ring_enter, kWakes | kWaits);
  t.handle({SYS_io_setup}, on_io_setup);
  t.handle({SYS_io_destroy}, on_io_destroy);
  t.handle({SYS_io_submit}, on_io_submit, kWakes | kWaits);
  t.handle({SYS_io_cancel}, on_io_cancel);
  t.handle({SYS_io_getevents, SYS_io_pgetevents}, on_io_getevents, kWaits);
}

constexpr void add_signals(TableBuilder& t) {
  t.handle({SYS_rt_sigaction}, on_sigaction);
  t.handle({SYS_rt_sigprocmask}, on_sigprocmask);
  t.handle({SYS_rt_sigpending}, on_sigpending);
  t.handle({SYS_sigaltstack}, on_sigaltstack);
  t.handle({SYS_rt_sigreturn}, on_sigreturn, kNeedsContext);
  t.handle({SYS_rt_sigsuspend}, on_sigsuspend, kWaits);
  t.handle({SYS_rt_sigtimedwait}, on_sigtimedwait, kWaits);
  t.mark({SYS_pause}, kDescribed | kWaits);
  t.handle({SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_pwait2}, on_wait_with_mask);
  t.handle({SYS_kill, SYS_rt_sigqueueinfo}, on_kill, kWakes);
  t.handle({SYS_tkill, SYS_tgkill, SYS_rt_tgsigqueueinfo}, on_thread_kill, kWakes);
  t.handle({SYS_pidfd_send_signal}, on_pidfd_signal, kWakes);
  t.handle({SYS_signalfd, SYS_signalfd4}, on_signalfd);
  t.handle({SYS_read}, on_read);
  t.handle({SYS_alarm, SYS_setitimer, SYS_getitimer, SYS_timer_settime, SYS_timer_gettime,
            SYS_timer_getoverrun, SYS_timer_delete},
           on_timer_call, kWakes);
  t.handle({SYS_timer_create}, on_timer_create);
  t.handle({SYS_mq_notify}, on_mq_notify);
}

constexpr void add_life_cycle(TableBuilder& t) {
  t.handle({SYS_clone, SYS_fork, SYS_vfork}, on_clone, kNeedsContext);
  t.handle({SYS_execve, SYS_execveat}, on_exec);
  t.handle({SYS_exit}, on_exit_thread, kNeedsContext);
  t.mark({SYS_sched_setaffinity,
          SYS_sched_setparam,
          SYS_sched_setscheduler,
          SYS_sched_setattr,
          SYS_setpriority,
          SYS_ioprio_set,
          SYS_set_mempolicy,
          SYS_setuid,
          SYS_setgid,
          SYS_setreuid,
          SYS_setregid,
          SYS_setresuid,
          SYS_setresgid,
          SYS_setgroups,
          SYS_setfsuid,
          SYS_setfsgid,
          SYS_capset,
          SYS_setrlimit,
          SYS_prlimit64,
          SYS_setsid,
          SYS_setpgid,
          SYS_prctl,
          SYS_arch_prctl,
          SYS_seccomp,
          SYS_landlock_restrict_self,
          number::kLsmSetSelfAttr,
          SYS_unshare,
          SYS_setns,
          SYS_personality,
          SYS_keyctl,
          SYS_iopl,
          SYS_ioperm,
          SYS_modify_ldt,
          SYS_perf_event_open,
          SYS_io_uring_setup,
          SYS_timer_create},
         kAltersThread);
  t.handle({SYS_exit_group}, on_exit_program);
  t.handle({SYS_wait4, SYS_waitid}, on_wait, kWaits);
  t.handle({SYS_set_tid_address}, on_set_tid_address);
  t.handle({SYS_rseq}, on_rseq, kDescribed);
}

constexpr void add_process_state(TableBuilder& t) {
  t.handle({SYS_getpid, SYS_getppid}, on_get_pid);
  t.handle({SYS_close}, on_close, kWakes);
  t.handle({SYS_close_range}, on_close_range, kWakes);
  t.handle({SYS_dup, SYS_fcntl}, on_dup);
  t.handle({SYS_dup2, SYS_dup3}, on_dup_onto);
  t.handle({SYS_open, SYS_openat, SYS_openat2}, on_open);
  t.handle({SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_access, SYS_faccessat, SYS_faccessat2,
            SYS_readlink, SYS_readlinkat, SYS_chdir},
           on_path_query);
  t.handle({SYS_pread64, SYS_fstat, SYS_getdents, SYS_getdents64}, on_descriptor_query);
  t.handle({SYS_write}, on_write);
  t.handle({SYS_getpgrp, SYS_getpgid, SYS_getsid}, on_get_group);
  t.handle({SYS_process_vm_readv, SYS_process_vm_writev}, on_process_memory);
  t.handle({SYS_sendmsg}, on_send_message);
  t.handle({SYS_unshare}, on_unshare);
  t.handle({SYS_setns}, on_setns);
  t.handle({SYS_clock_nanosleep}, on_clock_sleep);
  t.handle({SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups},
           on_set_credentials);
  t.handle({SYS_setfsuid, SYS_setfsgid, SYS_capset}, on_set_thread_credentials);
  t.handle({SYS_setrlimit, SYS_prlimit64}, on_set_limit);
  t.handle({SYS_setpgid, SYS_setsid}, on_set_group);
  t.handle({SYS_prctl}, on_prctl);
  t.handle({SYS_seccomp}, on_seccomp);
  t.handle({SYS_clock_gettime, SYS_clock_getres}, on_read_clock);
  t.handle({SYS_getrusage}, on_getrusage);
  t.handle({SYS_times}, on_times);
}

constexpr TableBuilder decide_calls() {
  TableBuilder builder;
  for (const long number : kPlainCalls) builder.mark({number}, 0);
  for (const long number : kWithheldCalls) builder.handle({number}, not_implemented);
  add_transfers(builder);
  add_queries(builder);
  add_waits(builder);
  add_memory(builder);
  add_signals(builder);
  add_life_cycle(builder);
  add_process_state(builder);
  return builder;
}

constexpr long first_undecided_call() {
  const TableBuilder builder = decide_calls();
  long next = 0;
  while (builder.is_decided[next])
    next = next == number::kLastOfFirstBlock ? number::kFirstOfSecondBlock : next + 1;
  return next;
}
static_assert(first_undecided_call() == number::kNewest + 1, "each of the kernel's calls needs a decision");

// A call that a later kernel adds may mean something else in a process than in a thread.
constexpr auto build_table() {
  TableBuilder builder = decide_calls();
  for (long number = 0; number <= long{kSyscallCount}; ++number) {
    if (!builder.is_decided[number]) builder.handle({number}, not_implemented);
  }
  return builder.table;
}

}  // namespace

constinit const std::array<Spec, kSyscallCount + 1> syscall_table = build_table();

}  // namespace nv::process

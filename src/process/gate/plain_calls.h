// The system calls that need no entry of their own in the gate's table: those that mean the same in a
// thread's process as in a thread, and those that are withheld.
#pragma once

#include <sys/syscall.h>

#include "process/gate/numbers.h"

namespace nv::process {

// clang-format off
constexpr long kPlainCalls[] = {
    // All threads share one table of descriptors, one working directory and one root.
    SYS_pipe, SYS_pipe2, SYS_socket, SYS_socketpair, SYS_bind, SYS_listen, SYS_getsockname, SYS_getpeername,
    SYS_epoll_create, SYS_epoll_create1, SYS_eventfd, SYS_eventfd2, SYS_timerfd_create, SYS_timerfd_settime,
    SYS_timerfd_gettime, SYS_inotify_init, SYS_inotify_init1, SYS_inotify_add_watch, SYS_inotify_rm_watch,
    SYS_fanotify_init, SYS_fanotify_mark, SYS_memfd_create, SYS_memfd_secret, SYS_landlock_create_ruleset,
    SYS_landlock_add_rule, SYS_pidfd_open, SYS_pidfd_getfd, SYS_fchdir, SYS_chroot, number::kFchroot,
    // Files.
    SYS_creat, SYS_truncate, SYS_fallocate, SYS_rename, SYS_renameat, SYS_renameat2,
    SYS_mkdirat, SYS_rmdir, SYS_mknod, SYS_mknodat, SYS_link, SYS_linkat, SYS_symlink, SYS_symlinkat, SYS_chmod,
    SYS_fchmod, SYS_fchmodat, number::kFchmodat2, SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat, SYS_utime,
    SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
    number::kRemovexattrat, number::kFileGetattr, number::kFileSetattr, SYS_name_to_handle_at,
    SYS_open_by_handle_at, SYS_readahead, SYS_fadvise64, number::kCachestat, SYS_sync, SYS_syncfs,
    SYS_sync_file_range,
    // File systems.
    SYS_statfs, SYS_fstatfs, SYS_ustat, SYS_sysfs, SYS_mount, SYS_umount2, SYS_pivot_root, SYS_open_tree,
    number::kOpenTreeAttr, SYS_move_mount, SYS_mount_setattr, SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick,
    // Objects that processes share by name.
    SYS_shmget, SYS_shmctl, SYS_semget, SYS_msgget, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_mq_getsetattr,
    SYS_add_key, SYS_request_key,
    // What the kernel keeps for each thread anyway, or the gate keeps the same in all.
    SYS_getresuid, SYS_getresgid, SYS_capget, SYS_getrlimit, SYS_getpriority, SYS_ioprio_get, SYS_sched_getparam,
    SYS_sched_getscheduler, SYS_sched_getattr, SYS_sched_rr_get_interval, SYS_getcpu, SYS_set_robust_list,
    SYS_get_robust_list, SYS_get_mempolicy, SYS_set_thread_area, SYS_get_thread_area, SYS_restart_syscall,
    number::kLsmGetSelfAttr, number::kRseqSliceYield,
    // Pages, which are the same whichever thread's mapping leads to them.
    SYS_migrate_pages,
    // Other processes, and the machine.
    SYS_kcmp, number::kProcessMrelease, SYS_uname, SYS_sysinfo, SYS_time, SYS_gettimeofday,
    SYS_settimeofday, SYS_clock_settime, SYS_adjtimex, SYS_clock_adjtime, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sethostname, SYS_setdomainname, SYS_vhangup, SYS_acct, SYS_swapon,
    SYS_swapoff, SYS_reboot, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load,
    SYS_kexec_file_load, number::kLsmListModules,
};

// They give ENOSYS, as on a kernel without them.
constexpr long kWithheldCalls[] = {
    // A private futex of these would be private to one thread. Their users fall back on the older call.
    number::kFutexWaitv, number::kFutexWake, number::kFutexWait, number::kFutexRequeue,
    // The C library falls back on clone.
    SYS_clone3,
    // They would reach one thread's address space, and keep it from following the others.
    SYS_userfaultfd, SYS_pkey_alloc, SYS_pkey_free, number::kMapShadowStack,
    SYS_uselib,
    // They are for the kernel's own trampolines.
    number::kUretprobe, number::kUprobe,
    // The kernel has dropped these, or never had them.
    SYS__sysctl, SYS_create_module, SYS_get_kernel_syms, SYS_query_module, SYS_nfsservctl, SYS_getpmsg,
    SYS_putpmsg, SYS_afs_syscall, SYS_tuxcall, SYS_security, SYS_lookup_dcookie, SYS_epoll_ctl_old,
    SYS_epoll_wait_old, SYS_vserver,
};
// clang-format on

}  // namespace nv::process

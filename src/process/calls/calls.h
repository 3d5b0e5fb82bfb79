// The handlers that the gate's table names, by the file that defines them. Each returns the call's result.
#pragma once

#include <atomic>

#include "process/gate/call.h"

namespace nv::process {

inline long not_implemented(Call& /*call*/) { return -ENOSYS; }

// gate/buffers.cpp
long on_opaque_call(Call& call);

// calls/kernel_access.cpp
long on_futex(Call& call);
long on_membarrier(Call& call);
long on_ioctl(Call& call);
long on_splice(Call& call);

// calls/descriptors.cpp
long on_close(Call& call);
long on_close_range(Call& call);
long on_dup(Call& call);
long on_dup_onto(Call& call);

// procfs/proc_calls.cpp
long on_open(Call& call);
long on_write(Call& call);
long on_path_query(Call& call);
long on_descriptor_query(Call& call);

// calls/identity.cpp
long on_get_pid(Call& call);
long on_set_credentials(Call& call);
long on_set_thread_credentials(Call& call);
long on_set_limit(Call& call);
long on_set_group(Call& call);
long on_get_group(Call& call);
long on_process_memory(Call& call);
long on_send_message(Call& call);
long on_prctl(Call& call);

// calls/namespaces.cpp
long on_unshare(Call& call);
long on_setns(Call& call);

// calls/seccomp.cpp
long on_seccomp(Call& call);

// calls/cpu_time.cpp
long on_read_clock(Call& call);
long on_clock_sleep(Call& call);

// calls/usage.cpp
long on_getrusage(Call& call);
long on_times(Call& call);

// calls/linux_aio.cpp
long on_io_setup(Call& call);
long on_io_destroy(Call& call);
long on_io_submit(Call& call);
long on_io_cancel(Call& call);
long on_io_getevents(Call& call);

// calls/rings.cpp
long on_ring_setup(Call& call);
long on_ring_register(Call& call);
long on_ring_enter(Call& call);

// memory/calls/map_calls.cpp
long on_mmap(Call& call);
long on_munmap(Call& call);
long on_brk(Call& call);
long on_shmat(Call& call);
long on_shmdt(Call& call);

// memory/calls/protection_calls.cpp, memory/calls/remap_call.cpp
long on_mprotect(Call& call);
long on_mremap(Call& call);
long on_remap_file_pages(Call& call);

// memory/calls/advice_calls.cpp
long on_madvise(Call& call);
long on_process_madvise(Call& call);
long on_mlock(Call& call);
long on_mlockall(Call& call);
long on_mbind(Call& call);
long on_mseal(Call& call);

// signals/mask_calls.cpp
long on_sigaction(Call& call);
long on_sigprocmask(Call& call);
long on_sigpending(Call& call);
long on_sigsuspend(Call& call);
long on_sigtimedwait(Call& call);
long on_wait_with_mask(Call& call);

// signals/frames.cpp
long on_sigaltstack(Call& call);
long on_sigreturn(Call& call);

// signals/send_calls.cpp
long on_kill(Call& call);
long on_thread_kill(Call& call);
long on_pidfd_signal(Call& call);

// signals/signalfd.cpp
long on_signalfd(Call& call);
long on_read(Call& call);

// signals/timers/timers.cpp
long on_timer_call(Call& call);
long on_timer_create(Call& call);
long on_mq_notify(Call& call);

// life/
long on_clone(Call& call);
long on_exec(Call& call);
long on_exit_thread(Call& call);
long on_exit_program(Call& call);
long on_wait(Call& call);
long on_set_tid_address(Call& call);
long on_rseq(Call& call);

}  // namespace nv::process

// A job keeps the ids that it had, since the C library and the program have them in memory. The gate beneath
// these calls knows the real ones.
#include <sys/resource.h>

#include "features/resume/calls/calls.h"
#include "features/resume/job.h"
#include "features/resume/threads/clock_shift.h"
#include "process/calls/cpu_time.h"
#include "process/life/children.h"
#include "process/life/supervisor.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

using process::program_id;

long on_one_id(Call& call, Next next) {
  call[0] = real_pid(call.integer(0));
  return next(call);
}

long on_two_ids(Call& call, Next next) {
  call[1] = real_pid(call.integer(1));
  return on_one_id(call, next);
}

// A job that leads its group or its session goes on doing so.
long on_group_query(Call& call, Next next) {
  const long result = on_one_id(call, next);
  return result == process::family.root ? program_id() : result;
}

// A child may have been given the number of one of the job's threads.
long on_job_kill(Call& call, Next next) {
  const pid_t id = call.integer(0);
  if (id < -1 && id == -program_id()) call[0] = -process::family.root;
  if (real_pid(id) != id && job.has_spawned && process::on_supervisor([id] { return process::is_child(id); }))
    return next(call);
  return on_one_id(call, next);
}

long on_job_thread_kill(Call& call, Next next) {
  if (call.integer(0) != program_id()) return next(call);
  return call.integer(1) > 0 && process::find_thread_by_id(call.integer(1)) == nullptr
             ? -ESRCH
             : on_two_ids(call, next);
}

template <long kForProcess>
long on_priority(Call& call, Next next) {
  if (call.integer(0) == kForProcess) call[1] = real_pid(call.integer(1));
  return next(call);
}

long on_clock(Call& call, Next next) {
  const clockid_t clock = call.integer(0);
  if (const pid_t id = process::pid_of_clock(clock); id != 0)
    call[0] = process::clock_with_pid(clock, real_pid(id));
  const long result = next(call);
  timespec time{};
  if (call.number != SYS_clock_gettime || result != 0 || !process::read_user(time, call[1])) return result;
  return process::write_optional(call[1], os::to_timespec(os::to_duration(time) + shift_of(clock)));
}

}  // namespace

pid_t real_pid(pid_t id) {
  if (id == program_id()) return process::family.root;
  const process::Thread* thread = process::find_thread_by_id(id);
  return thread != nullptr ? thread->pid.load() : id;
}

void translate_ids() {
  using process::interpose;
  interpose({SYS_getpid}, [](Call&, Next) -> long { return program_id(); });
  interpose({SYS_gettid}, [](Call&, Next) -> long { return process::self.thread->id(); });
  interpose({SYS_tkill, SYS_sched_setaffinity, SYS_sched_getaffinity, SYS_sched_setparam, SYS_sched_getparam,
             SYS_sched_setscheduler, SYS_sched_getscheduler, SYS_sched_setattr, SYS_sched_getattr,
             SYS_sched_rr_get_interval, SYS_get_robust_list, SYS_process_vm_readv, SYS_process_vm_writev,
             SYS_migrate_pages, SYS_move_pages},
            on_one_id);
  interpose({SYS_setpgid}, on_two_ids);
  interpose({SYS_getpgid, SYS_getpgrp, SYS_getsid, SYS_setsid}, on_group_query);
  interpose({SYS_kill, SYS_rt_sigqueueinfo}, on_job_kill);
  interpose({SYS_tgkill, SYS_rt_tgsigqueueinfo}, on_job_thread_kill);
  interpose({SYS_getpriority, SYS_setpriority}, on_priority<PRIO_PROCESS>);
  interpose({SYS_ioprio_get, SYS_ioprio_set}, on_priority<1>);
  interpose({SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_timer_create}, on_clock);
}

}  // namespace nv::resume

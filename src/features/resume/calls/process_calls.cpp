// The calls that make state which cannot be brought back, or that needs to be.
#include <linux/prctl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include "arch/registers.h"
#include "features/resume/calls/calls.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/undo/changes.h"
#include "process/gate/numbers.h"

namespace nv::resume {
namespace {

struct Obstacle {
  long call;
  const char* name;
  bool lasts;  // Otherwise a commit sees whether it is still there.
};

constexpr Obstacle kObstacles[] = {
    {SYS_inotify_init, "inotify", false},
    {SYS_inotify_init1, "inotify", false},
    {SYS_fanotify_init, "fanotify", false},
    {SYS_pidfd_open, "a pidfd", false},
    {SYS_perf_event_open, "a performance counter", false},
    {SYS_shmat, "System V shared memory", false},
    {SYS_semget, "a System V semaphore", true},
    {SYS_msgget, "a System V message queue", true},
    {SYS_mq_open, "a POSIX message queue", true},
    {SYS_seccomp, "a seccomp filter", true},
    {SYS_landlock_restrict_self, "a Landlock rule set", true},
    {SYS_chroot, "chroot", true},
    {SYS_unshare, "unshare", true},
    {SYS_setns, "setns", true},
};

void block_for(const char* name) { block(os::Text::of(name, " cannot be resumed")); }

long on_obstacle(Call& call, Next next) {
  const Obstacle& obstacle = *std::ranges::find(kObstacles, call.number, &Obstacle::call);
  const long result = next(call);
  if (!os::failed(result))
    obstacle.lasts ? block_for(obstacle.name) : report_obstacle(os::Text::of(obstacle.name));
  return result;
}

long on_job_prctl(Call& call, Next next) {
  const bool filters = call.number == SYS_prctl && call.integer(0) == PR_SET_SECCOMP;
  const bool uses_tiles = arch::asks_for_more_registers(call.number, call.integer(0));
  if (call.number == SYS_prctl && call.integer(0) == PR_SET_NO_NEW_PRIVS) job.forgoes_privileges = true;
  const long result = next(call);
  if (result == 0 && (filters || uses_tiles))
    block_for(filters ? "a seccomp filter" : "the state of AMX tiles");
  return result;
}

// The next run would have the privileges that this one gave up.
long on_job_credentials(Call& call, Next next) {
  const auto credentials = [] {
    return std::array{os::sys(SYS_getuid), os::sys(SYS_geteuid), os::sys(SYS_getgid), os::sys(SYS_getegid)};
  };
  const auto before = credentials();
  const long result = next(call);
  if (credentials() != before) block_for("a change of user or group");
  return result;
}

long on_job_clone(Call& call, Next next) {
  if (call.number == SYS_clone && (call[0] & CLONE_THREAD) != 0) return next(call);
  await_first_commit();
  before_spawning();
  report_obstacle(os::Text::of("a child process"));
  // Nothing sees what the child writes there.
  for (const Mark& mark : used_marks()) {
    const auto descriptor = static_cast<int>(&mark - used_marks().data());
    if (mark.given != 0 && mark.given - 1 != STDIN_FILENO &&
        (descriptor == STDOUT_FILENO || classified(descriptor).use != Mark::kStream))
      note_written(classified(descriptor));
  }
  return next(call);
}

long on_job_limit(Call& call, Next next) {
  const bool has_pid = call.number == SYS_prlimit64;
  const long resource = call[has_pid ? 1 : 0];
  const bool changes = call[has_pid ? 2 : 1] != 0;
  if (has_pid) call[0] = real_pid(call.integer(0));
  const long result = next(call);
  if (result == 0 && changes) job.changed_limits |= 1U << resource;
  return result;
}

// Each could change a file, or make state, unseen. Callers fall back on the calls that older kernels have.
void withhold_calls() {
  using namespace process::number;  // NOLINT(google-build-using-namespace)
  static_assert(kNewest == kFchroot,
                "a job must watch or withhold each call that changes its files or its state");
  handle_file_operations({FileOperation::kOpaque}, [](FileOperation&) -> long { return -ENOSYS; });
  process::interpose({kFileSetattr, kListns, kRseqSliceYield, kFchroot},
                     [](Call&, Next) -> long { return -ENOSYS; });
}

}  // namespace

void watch_process_calls() {
  using process::interpose;
  withhold_calls();
  for (const Obstacle& obstacle : kObstacles) interpose({obstacle.call}, on_obstacle);
  interpose({SYS_prctl, SYS_arch_prctl}, on_job_prctl);
  interpose({SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid},
            on_job_credentials);
  interpose({SYS_clone, SYS_fork, SYS_vfork}, on_job_clone);
  interpose({SYS_setrlimit, SYS_prlimit64}, on_job_limit);
}

}  // namespace nv::resume

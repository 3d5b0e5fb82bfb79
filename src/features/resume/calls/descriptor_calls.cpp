// The calls that copy and close descriptors, or give them state that the kernel does not show.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "features/resume/calls/calls.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/threads/clock_shift.h"
#include "os/files/proc.h"
#include "process/threads.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

// Of the socket pairs that the job has made.
NV_SHARED_STATE(std::atomic<uint32_t>, pair_count, /*fork=*/os::kKept, /*resume=*/os::kKept);

void replace_mark(Mark& mark, const Mark& successor) {
  const Mark former = std::exchange(mark, successor);
  if (former.listing != 0) release_listing(former);
}

long on_job_close(FileOperation& operation) {
  for (size_t number = static_cast<unsigned>(operation.file.descriptor);
       number <= operation.last_descriptor && number < used_marks().size(); ++number)
    replace_mark(used_marks()[number], {});
  return operation.proceed();
}

// The program names itself by the ids of its first run.
long on_owner_call(Call& call, Next next) {
  const auto kept_id = [](long pid) -> pid_t {
    const process::Thread* thread = pid > 0 ? process::find_live_thread(static_cast<pid_t>(pid)) : nullptr;
    return thread != nullptr ? thread->id() : static_cast<pid_t>(pid);
  };
  const int command = call.integer(1);
  if (command == F_GETOWN) return kept_id(next(call));
  if (command == F_SETOWN) {
    call[2] = call.integer(2) > 0 ? real_pid(call.integer(2)) : call[2];
    return next(call);
  }
  f_owner_ex owner{};
  if (command == F_SETOWN_EX && !process::read_user(owner, call[2])) return -EFAULT;
  if (owner.type != F_OWNER_PGRP && owner.pid > 0) owner.pid = real_pid(owner.pid);
  const long result = os::sys(SYS_fcntl, call[0], command, &owner);
  if (owner.type != F_OWNER_PGRP) owner.pid = kept_id(owner.pid);
  return result != 0 || command == F_SETOWN_EX ? result : process::write_optional(call[2], owner);
}

long on_job_control(FileOperation& operation) {
  const int command = operation.flags;
  if (command == F_SETOWN || command == F_GETOWN || command == F_SETOWN_EX || command == F_GETOWN_EX)
    return on_owner_call(operation.call, operation.next);
  const long result = operation.proceed();
  if (result >= 0 && command == F_NOTIFY)
    mark_of(operation.file.descriptor).has_unseen_state = operation.call.integer(2) != 0;
  return result;
}

// Duplicates share their flags.
long on_job_flags(FileOperation& operation) {
  const long result = operation.proceed();
  if (result < 0) return result;
  for (Mark& mark : used_marks()) {
    if (mark.use == Mark::kFile || mark.use == Mark::kAppendedFile) mark.use = Mark::kUnknown;
  }
  return result;
}

long on_job_dup(FileOperation& operation) {
  const int original = operation.source.descriptor;
  const long copy = operation.proceed();
  if (copy < 0) return copy;
  share_listing(original);
  mark_of(original).is_duplicate = true;
  if (copy != original) replace_mark(mark_of(static_cast<int>(copy)), Mark(mark_of(original)));
  return copy;
}

long on_socketpair(Call& call, Next next) {
  const long result = next(call);
  if (std::array<int, 2> ends{}; result == 0 && process::read_user(ends, call[3])) {
    const uint32_t pair = ++pair_count;
    for (const uint32_t end : {0, 1}) {
      Mark& mark = mark_of(ends[end]) = {};
      mark.pair = 2 * pair + end;
    }
  }
  return result;
}

// Otherwise the connections that a killed run had accepted would keep the next from its port for a minute.
long on_listen(Call& call, Next next) {
  const long result = next(call);
  const int on = 1;
  if (result == 0) os::sys(SYS_setsockopt, call[0], SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return result;
}

long on_timerfd_settime(Call& call, Next next) {
  itimerspec setting{};
  if ((call[1] & TIMER_ABSTIME) == 0 || !process::read_user(setting, call[2])) return next(call);
  if (const std::optional<uint64_t> clock = os::read_fact(call.integer(0), "clockid:", 10))
    setting.it_value = to_real_time(static_cast<clockid_t>(*clock), setting.it_value);
  call[2] = os::to_word(&setting);
  return next(call);
}

}  // namespace

void watch_descriptor_calls() {
  using process::interpose;
  handle_file_operations({FileOperation::kClose}, on_job_close);
  handle_file_operations({FileOperation::kDuplicate}, on_job_dup);
  handle_file_operations({FileOperation::kSetFlags}, on_job_flags);
  handle_file_operations({FileOperation::kControl}, on_job_control);
  interpose({SYS_socketpair}, on_socketpair);
  interpose({SYS_listen}, on_listen);
  if (os::monotonic_shift != 0ns) interpose({SYS_timerfd_settime}, on_timerfd_settime);
}

}  // namespace nv::resume

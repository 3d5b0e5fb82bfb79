#include "process/calls/cpu_time.h"

#include <sys/times.h>

#include "process/calls/calls.h"
#include "process/life/parking.h"
#include "process/life/supervisor.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// A negative clock id is the complement of a pid, above these bits.
constexpr int kIdShift = 3;
constexpr clockid_t kPerThread = 4;
constexpr clockid_t kKindMask = 3;
constexpr clockid_t kUserAndSystem = 0;
constexpr clockid_t kUser = 1;
constexpr clockid_t kPrecise = 2;
constexpr clockid_t kDescriptor = 3;

struct Times {
  Duration user;
  Duration system;
};

// The supervisor alone reaps, and alone adds up, so no thread is counted twice or missed.
constinit Times reaped{};
constinit Duration last_total{};
// From before the program was resumed.
constinit Times saved_times{};
constinit Times carried{};
constinit Duration carried_by_threads[kMaxThreads] = {};

constexpr clockid_t process_clock(pid_t pid, clockid_t kind) {
  return static_cast<clockid_t>(~static_cast<unsigned>(pid) << kIdShift) | kind;
}

constexpr bool has_pid(clockid_t clock) { return clock < 0 && (clock & kKindMask) != kDescriptor; }
constexpr bool is_thread_clock(clockid_t clock) { return has_pid(clock) && (clock & kPerThread) != 0; }

Duration from_timeval(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

timeval to_timeval(Duration time) {
  const timespec precise = os::to_timespec(std::max(time, 0ns));
  return {precise.tv_sec, precise.tv_nsec / 1000};
}

Duration add_up(clockid_t kind) {
  Duration total = reaped.user + carried.user + (kind == kUser ? 0ns : reaped.system + carried.system);
  for (const Thread& thread : all_threads()) {
    if (const pid_t pid = thread.pid; pid > 0) total += os::read_clock(process_clock(pid, kind));
  }
  // What is reported for a reaped thread is rounded down.
  return kind == kPrecise ? last_total = std::max(last_total, total) : total;
}

// Another thread's clock is its process's, except that the first process also has the runtime's threads.
clockid_t other_threads_clock(clockid_t clock) {
  const pid_t pid = ~(clock >> kIdShift);
  return is_thread_clock(clock) && pid != self.thread->pid && find_live_thread(pid) != nullptr
             ? clock & ~kPerThread
             : clock;
}

// What a thread's clock has counted for the earlier threads of its process.
Duration earlier_time(clockid_t clock) {
  const pid_t pid = is_thread_clock(clock) ? ~(clock >> kIdShift) : 0;
  const Thread* thread = pid != 0                                                     ? find_live_thread(pid)
                         : is_thread_clock(clock) || clock == CLOCK_THREAD_CPUTIME_ID ? self.thread
                                                                                      : nullptr;
  if (thread == nullptr) return 0ns;
  const rusage& usage = earlier_usage(*thread);
  return from_timeval(usage.ru_utime) - carried_by_threads[thread->index()] +
         (is_thread_clock(clock) && (clock & kKindMask) == kUser ? 0ns : from_timeval(usage.ru_stime));
}

rusage own_usage() {
  rusage usage{};
  os::sys(SYS_getrusage, RUSAGE_THREAD, &usage);
  const rusage& earlier = earlier_usage(*self.thread);
  for (const auto time : {&rusage::ru_utime, &rusage::ru_stime})
    usage.*time = to_timeval(from_timeval(usage.*time) - from_timeval(earlier.*time));
  usage.ru_utime = to_timeval(from_timeval(usage.ru_utime) + carried_by_threads[self.index]);
  usage.ru_minflt -= earlier.ru_minflt;
  usage.ru_majflt -= earlier.ru_majflt;
  usage.ru_inblock -= earlier.ru_inblock;
  usage.ru_oublock -= earlier.ru_oublock;
  usage.ru_nvcsw -= earlier.ru_nvcsw;
  usage.ru_nivcsw -= earlier.ru_nivcsw;
  return usage;
}

rusage usage_of(int who) {
  return on_supervisor([who] {
    rusage usage{};
    os::sys(SYS_getrusage, who, &usage);
    Times times{from_timeval(usage.ru_utime) - reaped.user, from_timeval(usage.ru_stime) - reaped.system};
    if (who == RUSAGE_SELF) {
      // As the kernel does, this splits the precise total in the ratio of the ticks.
      const Duration ticks = add_up(kUserAndSystem);
      const Duration total = add_up(kPrecise);
      const auto user = static_cast<__int128>(total.count()) * add_up(kUser).count();
      times.user =
          ticks == 0ns ? total : std::min(total, Duration(static_cast<int64_t>(user / ticks.count())));
      times.system = total - times.user;
    }
    usage.ru_utime = to_timeval(times.user);
    usage.ru_stime = to_timeval(times.system);
    return usage;
  });
}

}  // namespace

bool is_process_clock(clockid_t clock) {
  if (!has_pid(clock)) return clock == CLOCK_PROCESS_CPUTIME_ID;
  const pid_t pid = ~(clock >> kIdShift);
  return (clock & kPerThread) == 0 && (pid == 0 || pid == family.root);
}

clockid_t clock_for_timer(clockid_t clock) {
  if (clock == CLOCK_THREAD_CPUTIME_ID) clock = process_clock(0, kPrecise) | kPerThread;
  if (!is_thread_clock(clock)) return clock;
  const pid_t named = ~(clock >> kIdShift);
  return clock_for_timer(clock, named == 0 ? self.thread->pid.load() : named);
}

clockid_t clock_for_timer(clockid_t clock, pid_t pid) {
  return process_clock(pid, clock & kKindMask) | (pid == family.root ? kPerThread : 0);
}

pid_t pid_of_clock(clockid_t clock) { return has_pid(clock) ? ~(clock >> kIdShift) : 0; }

clockid_t clock_with_pid(clockid_t clock, pid_t pid) {
  return process_clock(pid, clock & (kKindMask | kPerThread));
}

void account_for_reaped_thread(const rusage& usage) {
  reaped.user += from_timeval(usage.ru_utime);
  reaped.system += from_timeval(usage.ru_stime);
}

void reset_cpu_time() {
  reaped = carried = {};
  last_total = carried_by_threads[kMainThread] = {};
}

void save_cpu_time() {
  const Duration total = add_up(kPrecise);
  saved_times.user = std::min(add_up(kUser), total);
  saved_times.system = total - saved_times.user;
}

void carry_cpu_time() {
  carried = saved_times;
  reaped = {};
}

Duration own_cpu_time() {
  return os::read_clock(CLOCK_THREAD_CPUTIME_ID) - earlier_time(CLOCK_THREAD_CPUTIME_ID);
}

// A new thread's slot is written only if it must be, since that would touch a page.
void carry_own_cpu_time(Duration used) {
  if (carried.user + carried.system != 0ns) carried_by_threads[self.index] = used;
}

long on_read_clock(Call& call) {
  const clockid_t clock = call.integer(0);
  if (call.number == SYS_clock_getres || !is_process_clock(clock)) {
    call[0] = other_threads_clock(clock);
    const Duration earlier = call.number == SYS_clock_getres ? 0ns : earlier_time(clock);
    if (earlier == 0ns) return pass(call);
    return write_user(call[1], os::to_timespec(std::max(0ns, os::read_clock(call.integer(0)) - earlier)))
               ? 0
               : -EFAULT;
  }
  const Duration total =
      on_supervisor([kind = clock < 0 ? clock & kKindMask : kPrecise] { return add_up(kind); });
  return write_user(call[1], os::to_timespec(total)) ? 0 : -EFAULT;
}

long on_getrusage(Call& call) {
  if (call.integer(0) == RUSAGE_THREAD) return write_user(call[1], own_usage()) ? 0 : -EFAULT;
  if (call.integer(0) != RUSAGE_SELF && call.integer(0) != RUSAGE_CHILDREN) return pass(call);
  return write_user(call[1], usage_of(call.integer(0))) ? 0 : -EFAULT;
}

long on_times(Call& call) {
  constexpr Duration kTick = 10ms;
  const rusage own = usage_of(RUSAGE_SELF);
  const rusage children = usage_of(RUSAGE_CHILDREN);
  const tms times{from_timeval(own.ru_utime) / kTick, from_timeval(own.ru_stime) / kTick,
                  from_timeval(children.ru_utime) / kTick, from_timeval(children.ru_stime) / kTick};
  return write_optional(call[0], times) != 0 ? -EFAULT : os::sys(SYS_times, nullptr);
}

}  // namespace nv::process

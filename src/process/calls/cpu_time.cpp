#include "process/calls/cpu_time.h"

#include <optional>

#include "os/time_values.h"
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
constexpr clockid_t kDescriptor = 3;

struct Times {
  Duration user;
  Duration system;

  Duration of(CpuKind kind) const { return kind == kUserOnly ? user : user + system; }
};

struct CpuTimes {
  // The supervisor alone reaps, and alone adds up, so no thread is counted twice or missed.
  Times reaped{};
  Duration last_totals[kPrecise + 1] = {};
  Times carried{};
  Duration carried_by_threads[kMaxThreads] = {};

  void start_from_zero() {
    if (carried.of(kPrecise) != 0ns) std::ranges::fill(carried_by_threads, 0ns);
    reaped = carried = {};
    std::ranges::fill(last_totals, 0ns);
  }
  // What is carried includes them.
  void forget_reaped() { reaped = {}; }
};
NV_SHARED_STATE(CpuTimes, cpu_times, /*fork=*/&CpuTimes::start_from_zero,
                /*resume=*/&CpuTimes::forget_reaped);

constexpr clockid_t process_clock(pid_t pid, clockid_t kind) {
  return static_cast<clockid_t>(~static_cast<unsigned>(pid) << kIdShift) | kind;
}

constexpr bool has_pid(clockid_t clock) { return clock < 0 && (clock & kKindMask) != kDescriptor; }
constexpr bool is_thread_clock(clockid_t clock) { return has_pid(clock) && (clock & kPerThread) != 0; }

// Null unless the clock is that of one of the program's threads.
const Thread* thread_of_clock(clockid_t clock) {
  if (clock != CLOCK_THREAD_CPUTIME_ID && !is_thread_clock(clock)) return nullptr;
  const pid_t pid = pid_of_clock(clock);
  return pid == 0 || pid == self.thread->pid ? self.thread : find_live_thread(pid);
}

bool is_counted_elsewhere(clockid_t clock) {
  const Thread* thread = thread_of_clock(clock);
  return is_process_clock(clock) || (thread != nullptr && thread != self.thread);
}

// Empty once the thread that the clock names has exited.
std::optional<Duration> read_cpu_clock(clockid_t clock) {
  if (is_process_clock(clock))
    return on_supervisor([kind = kind_of_clock(clock)] { return program_cpu_time(kind); });
  const Thread* thread = thread_of_clock(clock);
  if (thread == nullptr) return std::nullopt;
  // A worker's clock is its process's. The first process also has the runtime's threads.
  const Duration used = thread == self.thread ? os::read_clock(clock)
                        : thread->index() != kMainThread
                            ? os::read_clock(clock & ~kPerThread)
                            : on_supervisor([clock] { return os::read_clock(clock); });
  if (used == 0ns && !thread->live()) return std::nullopt;
  return std::max(0ns, used - earlier_cpu_time(clock));
}

}  // namespace

bool is_process_clock(clockid_t clock) {
  if (!has_pid(clock)) return clock == CLOCK_PROCESS_CPUTIME_ID;
  const pid_t pid = pid_of_clock(clock);
  return (clock & kPerThread) == 0 && (pid == 0 || pid == family.root);
}

CpuKind kind_of_clock(clockid_t clock) {
  return clock < 0 ? static_cast<CpuKind>(clock & kKindMask) : kPrecise;
}

clockid_t clock_for_timer(clockid_t clock) {
  if (clock == CLOCK_THREAD_CPUTIME_ID) clock = process_clock(0, kPrecise) | kPerThread;
  if (!is_thread_clock(clock)) return clock;
  const pid_t named = pid_of_clock(clock);
  return clock_for_timer(clock, named == 0 ? self.thread->pid.load() : named);
}

clockid_t clock_for_timer(clockid_t clock, pid_t pid) {
  return process_clock(pid, clock & kKindMask) | (pid == family.root ? kPerThread : 0);
}

pid_t pid_of_clock(clockid_t clock) { return has_pid(clock) ? ~(clock >> kIdShift) : 0; }

clockid_t clock_with_pid(clockid_t clock, pid_t pid) {
  return process_clock(pid, clock & (kKindMask | kPerThread));
}

Duration earlier_cpu_time(clockid_t clock) {
  const Thread* thread = thread_of_clock(clock);
  if (thread == nullptr) return 0ns;
  const rusage& usage = earlier_usage(*thread);
  const Times earlier{os::to_duration(usage.ru_utime), os::to_duration(usage.ru_stime)};
  return earlier.of(kind_of_clock(clock)) - cpu_times.carried_by_threads[thread->index()];
}

// The kernel too looks at these clocks only once in a tick. More threads may start meanwhile.
Duration real_time_for(Duration cpu_time) {
  return std::clamp<Duration>(cpu_time / static_cast<long>(all_threads().size()), 2ms, 100ms);
}

Duration program_cpu_time(CpuKind kind) {
  Duration total = cpu_times.reaped.of(kind) + cpu_times.carried.of(kind);
  for (const Thread& thread : all_threads()) {
    if (const pid_t pid = thread.pid; pid > 0) total += os::read_clock(process_clock(pid, kind));
  }
  // What is reported for a reaped thread is rounded, and split in another way than its ticks were.
  cpu_times.last_totals[kind] = std::max(cpu_times.last_totals[kind], total);
  return cpu_times.last_totals[kind];
}

Duration cpu_time_of_this_run() { return program_cpu_time(kPrecise) - cpu_times.carried.of(kPrecise); }

void add_reaped_cpu_time(const rusage& usage) {
  cpu_times.reaped.user += os::to_duration(usage.ru_utime);
  cpu_times.reaped.system += os::to_duration(usage.ru_stime);
}

void carry_cpu_time(Duration user, Duration system) { cpu_times.carried = {user, system}; }

// A new thread's slot is written only if it must be, since that would touch a page.
void carry_own_cpu_time(Duration used) {
  if (cpu_times.carried.of(kPrecise) != 0ns) cpu_times.carried_by_threads[self.index] = used;
}

Duration own_carried_cpu_time() { return cpu_times.carried_by_threads[self.index]; }

long on_read_clock(Call& call) {
  const clockid_t clock = call.integer(0);
  if (!is_counted_elsewhere(clock) && earlier_cpu_time(clock) == 0ns) return pass(call);
  if (call.number == SYS_clock_getres) {
    call[0] = process_clock(0, kind_of_clock(clock));
    return pass(call);
  }
  const std::optional<Duration> time = read_cpu_clock(clock);
  if (!time) return -EINVAL;
  return write_user(call[1], os::to_timespec(*time)) ? 0 : -EFAULT;
}

long on_clock_sleep(Call& call) {
  const clockid_t clock = call.integer(0);
  if (!is_counted_elsewhere(clock)) return pass(call);
  timespec request{};
  if (!read_user(request, call[2])) return -EFAULT;
  std::optional<Duration> now = read_cpu_clock(clock);
  if (!now || !os::is_valid(request)) return -EINVAL;
  const bool is_absolute = (call[1] & TIMER_ABSTIME) != 0;
  const Duration end = os::to_duration(request) + (is_absolute ? 0ns : *now);
  while (*now < end) {
    const timespec nap = os::to_timespec(real_time_for(end - *now));
    Call sleep = make_call(SYS_nanosleep, &nap);
    const bool is_interrupted = was_interrupted(pass(sleep));
    now = read_cpu_clock(clock);
    if (!now) return -EINVAL;
    if (!is_interrupted || *now >= end) continue;
    return is_absolute || write_optional(call[3], os::to_timespec(end - *now)) == 0 ? -EINTR : -EFAULT;
  }
  return 0;
}

}  // namespace nv::process

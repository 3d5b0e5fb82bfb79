#include "process/calls/usage.h"

#include <sys/times.h>

#include "os/atomic.h"
#include "os/time_values.h"
#include "process/calls/calls.h"
#include "process/calls/cpu_time.h"
#include "process/life/parking.h"
#include "process/life/supervisor.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr long rusage::*kCounts[] = {&rusage::ru_minflt,  &rusage::ru_majflt, &rusage::ru_inblock,
                                     &rusage::ru_oublock, &rusage::ru_nvcsw,  &rusage::ru_nivcsw};
constexpr timeval rusage::*kTimes[] = {&rusage::ru_utime, &rusage::ru_stime};

struct Totals {
  rusage published[kMaxThreads];  // Of each worker's process, as it last told.
  std::atomic<ThreadIndex> last_publisher;
  rusage of_reaped_threads;
  rusage of_children;
  bool has_noted_children;
  // What was last reported for the program.
  Duration last_user;
  Duration last_system;

  void start_from_zero() {
    std::fill_n(published, last_publisher.exchange(0) + 1, rusage{});
    of_reaped_threads = {};
    last_user = last_system = 0ns;
  }
};
NV_SHARED_STATE(Totals, totals, /*fork=*/&Totals::start_from_zero, /*resume=*/os::kKept);

void add_usage(rusage& sum, const rusage& more) {
  for (const auto count : kCounts) sum.*count += more.*count;
  for (const auto time : kTimes)
    sum.*time = os::to_timeval(os::to_duration(sum.*time) + os::to_duration(more.*time));
  sum.ru_maxrss = std::max(sum.ru_maxrss, more.ru_maxrss);
}

// As the kernel does, this splits the precise total in the ratio of the ticks, and lets neither part shrink.
void split_program_time() {
  const Duration ticks = program_cpu_time(kUserAndSystem);
  const Duration total = program_cpu_time(kPrecise);
  const auto scaled = static_cast<__int128>(total.count()) * program_cpu_time(kUserOnly).count();
  const Duration user = ticks == 0ns ? total : Duration(static_cast<int64_t>(scaled / ticks.count()));
  totals.last_user = std::clamp(user, totals.last_user, total - totals.last_system);
  totals.last_system = total - totals.last_user;
}

rusage usage_of_program() {
  rusage usage{};
  os::sys(SYS_getrusage, RUSAGE_SELF, &usage);
  add_usage(usage, totals.of_reaped_threads);
  for (const Thread& thread : all_threads().subspan(1)) add_usage(usage, totals.published[thread.index()]);
  split_program_time();
  usage.ru_utime = os::to_timeval(totals.last_user);
  usage.ru_stime = os::to_timeval(totals.last_system);
  return usage;
}

rusage own_usage() {
  rusage usage{};
  os::sys(SYS_getrusage, RUSAGE_THREAD, &usage);
  const rusage& earlier = earlier_usage(*self.thread);
  for (const auto count : kCounts) usage.*count -= earlier.*count;
  for (const auto time : kTimes) {
    const Duration carried = time == &rusage::ru_utime ? own_carried_cpu_time() : 0ns;
    usage.*time = os::to_timeval(os::to_duration(usage.*time) - os::to_duration(earlier.*time) + carried);
  }
  return usage;
}

}  // namespace

void note_childrens_usage() {
  if (!std::exchange(totals.has_noted_children, true))
    os::sys(SYS_getrusage, RUSAGE_CHILDREN, &totals.of_children);
}

void forget_childrens_usage() { totals.has_noted_children = false; }

void adopt_usage() {
  note_childrens_usage();
  forget_childrens_usage();
}

void publish_usage() {
  if (self.index == kMainThread) return;
  os::raise_to(totals.last_publisher, self.index);
  os::sys(SYS_getrusage, RUSAGE_THREAD, &totals.published[self.index]);
}

void account_for_reaped_thread(const Thread& thread, const rusage& usage) {
  add_reaped_cpu_time(usage);
  add_usage(totals.of_reaped_threads, usage);
  totals.published[thread.index()] = {};
}

void account_for_reaped_child(const rusage& usage) { add_usage(totals.of_children, usage); }

rusage usage_of(int who) {
  publish_usage();
  return on_supervisor([who] { return who == RUSAGE_SELF ? usage_of_program() : totals.of_children; });
}

long on_getrusage(Call& call) {
  const int who = call.integer(0);
  if (who != RUSAGE_THREAD && who != RUSAGE_SELF && who != RUSAGE_CHILDREN) return -EINVAL;
  return write_user(call[1], who == RUSAGE_THREAD ? own_usage() : usage_of(who)) ? 0 : -EFAULT;
}

long on_times(Call& call) {
  const rusage own = usage_of(RUSAGE_SELF);
  const rusage children = usage_of(RUSAGE_CHILDREN);
  const tms times{os::to_ticks(own.ru_utime), os::to_ticks(own.ru_stime), os::to_ticks(children.ru_utime),
                  os::to_ticks(children.ru_stime)};
  return write_optional(call[0], times) != 0 ? -EFAULT : os::sys(SYS_times, nullptr);
}

}  // namespace nv::process

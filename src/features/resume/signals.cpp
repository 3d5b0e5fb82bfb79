#include "features/resume/signals.h"

#include <csignal>

#include "features/resume/committer.h"
#include "features/resume/job.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/signals/queues.h"

namespace nv::resume {
namespace {

using process::bit;

constexpr process::SignalSet kAsksToEnd =
    bit(SIGHUP) | bit(SIGINT) | bit(SIGQUIT) | bit(SIGTERM) | bit(SIGXCPU);

// Many programs take these for an order to reload, or to print their stacks. One that outlives them has.
constexpr process::SignalSet kHasOtherUses = bit(SIGHUP) | bit(SIGQUIT);
constexpr Duration kTimeToEnd = 120s;

struct StopSignal {
  // Until this time, the last child's end may have been its doing.
  Duration child_suspect_until{};
  std::optional<struct sigaction> launchers_action;
};
NV_SHARED_STATE(StopSignal, stop_signal, /*fork=*/os::kKept, /*resume=*/os::kKept);

void change_mask(int how) {
  const process::SignalSet set = options.stop_signal != 0 ? bit(options.stop_signal) : 0;
  os::sys(SYS_rt_sigprocmask, how, &set, nullptr, sizeof set);
}

// A scheduler signals the job's children too, and what the job makes of their deaths must not be committed.
bool may_have_lost_a_child() {
  return job.has_spawned && (os::now() < stop_signal.child_suspect_until || process::has_children());
}

}  // namespace

void hold_stop_signal() { change_mask(SIG_BLOCK); }

// A restore can be interrupted anywhere.
void stop_at_once_if_asked() {
  struct sigaction action {};
  action.sa_handler = [](int) { os::exit_process(kStoppedStatus); };
  if (options.stop_signal == 0 || stop_signal.launchers_action) return;
  sigaction(options.stop_signal, &action, &stop_signal.launchers_action.emplace());
  change_mask(SIG_UNBLOCK);
}

void stop_by_default() {
  hold_stop_signal();
  if (stop_signal.launchers_action) sigaction(options.stop_signal, &*stop_signal.launchers_action, nullptr);
}

void release_stop_signal() {
  sigset_t set{};
  if (options.stop_signal != 0) sigaddset(&set, options.stop_signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

bool take_signal(int signal) {
  if (signal == options.stop_signal) {
    if (!is_stopping() && (may_have_lost_a_child() || may_be_ending())) {
      stop_without_commit();
    } else {
      ask_to_stop();
    }
    return true;
  }
  // A program that is cleaning up would do nothing else when it was resumed.
  if ((bit(signal) & kAsksToEnd) == 0 || process::is_set_to_ignore(signal)) return false;
  const os::Text what = os::Text::of("SIG", sigabbrev_np(signal), " has asked the program to end");
  if ((bit(signal) & kHasOtherUses) == 0) {
    block_quietly(what);
  } else if (!job.is_blocked) {
    job.ending_until = os::now() + kTimeToEnd;
    publish_obstacle(what.view());
  }
  return false;
}

bool may_be_ending() { return os::now() < job.ending_until.load(); }

// One may catch the signal, and exit with 0.
void note_reaped_child(bool has_failed) {
  stop_signal.child_suspect_until =
      std::max(stop_signal.child_suspect_until, os::now() + (has_failed ? 1000ms : 50ms));
}

void stop_without_commit() {
  if (!process::program_is_ending())
    os::warn("the job ends without a commit; the same command would go on from its last one");
  process::ask_for_end({process::Ending::kSignal, options.stop_signal});
}

}  // namespace nv::resume

#include "process/signals/main_thread.h"

#include <fcntl.h>

#include "os/files/file.h"
#include "os/immortal.h"
#include "process/safepoint.h"
#include "process/signals/delivery.h"

namespace nv::process {
namespace {

// After one such signal, more are likely.
constexpr Duration kAlertSpell = 1s;

constinit os::Immortal<os::File> main_status;
// Found by the supervisor, and not yet taken.
constinit std::atomic<SignalSet> aimed{0};
constinit Duration last_found{};

SignalSet read_aimed_signals() {
  constexpr std::string_view kLabel = "\nSigPnd:\t";
  char text[16 * kKiB];
  std::string_view status(&text[0], std::max(main_status->call(SYS_pread64, &text[0], sizeof text, 0), 0L));
  const size_t label = status.find(kLabel);
  if (label == std::string_view::npos) return 0;
  status.remove_prefix(label + kLabel.size());
  return os::take_number(status, 16) & kBlockedByMainThread;
}

}  // namespace

void watch_main_thread() { main_status->open("/proc/thread-self/status", O_RDONLY); }

void look_at_main_thread(Duration& sleep) {
  Thread& main = thread_table[kMainThread];
  if (!main.live()) return;
  if (aimed == 0) aimed = read_aimed_signals();
  if (aimed != 0) {
    last_found = os::now();
    interrupt(main);
  }
  if (last_found != 0ns && os::now() - last_found < kAlertSpell) sleep = std::min<Duration>(sleep, 1ms);
}

// The kernel hands out the thread's own signals before the process's, so the first of each number is one of
// those.
void take_aimed_signals() {
  if (self.index != kMainThread || aimed == 0) return;
  const timespec no_wait{};
  for (SignalSet left = aimed; left != 0 && has_room_to_receive(); left &= left - 1) {
    const SignalSet one = left & -left;
    siginfo_t info{};
    if (os::sys(SYS_rt_sigtimedwait, &one, &info, &no_wait, sizeof one) > 0) receive(info, Target::kThread);
  }
  aimed = 0;
}

void forget_main_thread() {
  main_status->forget();
  aimed = 0;
}

}  // namespace nv::process

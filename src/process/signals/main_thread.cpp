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

struct MainThread {
  os::Immortal<os::File> status;
  std::atomic<SignalSet> aimed{0};  // Found by the supervisor, and not yet taken.
  Duration last_found{};
};
NV_SHARED_STATE(MainThread, main_thread, /*fork=*/os::kReset, /*resume=*/os::kReset);

SignalSet read_aimed_signals() {
  constexpr std::string_view kLabel = "\nSigPnd:\t";
  char text[16 * kKiB];
  std::string_view status(&text[0],
                          std::max(main_thread.status->call(SYS_pread64, &text[0], sizeof text, 0), 0L));
  status = os::from(os::from(status, status.find(kLabel)), kLabel.size());
  return os::take_number(status, 16) & kBlockedByMainThread;
}

}  // namespace

void watch_main_thread() { main_thread.status->open("/proc/thread-self/status", O_RDONLY); }

void look_at_main_thread(Duration& sleep) {
  Thread& main = thread_table[kMainThread];
  if (!main.live()) return;
  if (main_thread.aimed == 0) main_thread.aimed = read_aimed_signals();
  if (main_thread.aimed != 0) {
    main_thread.last_found = os::now();
    interrupt(main);
  }
  if (main_thread.last_found != 0ns && os::now() - main_thread.last_found < kAlertSpell)
    sleep = std::min<Duration>(sleep, 1ms);
}

// The kernel hands out the thread's own signals before the process's, so the first of each number is one of
// those.
void take_aimed_signals() {
  if (self.index != kMainThread || main_thread.aimed == 0) return;
  const timespec no_wait{};
  for (SignalSet left = main_thread.aimed; left != 0 && has_room_to_receive(); left &= left - 1) {
    const SignalSet one = left & -left;
    siginfo_t info{};
    if (os::sys(SYS_rt_sigtimedwait, &one, &info, &no_wait, sizeof one) > 0) receive(info, Target::kThread);
  }
  main_thread.aimed = 0;
}

}  // namespace nv::process

#include "process/signals/signalfd.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "process/calls/calls.h"
#include "process/signals/mask_calls.h"
#include "process/signals/queues.h"
#include "process/user_memory.h"

namespace nv::process {

constinit std::atomic<int> signalfd_count{0};

namespace {

struct Emulated {
  std::atomic<bool> used;
  int descriptor;
  SignalSet mask;
  bool readable;
};

constinit Emulated emulated[32];

Emulated* find(int descriptor) {
  auto* found = std::ranges::find_if(emulated, [&](auto& each) { return each.used && each.descriptor == descriptor; });
  return found == std::end(emulated) ? nullptr : found;
}

signalfd_siginfo describe(const siginfo_t& info) {
  signalfd_siginfo record{};
  record.ssi_signo = info.si_signo;
  record.ssi_errno = info.si_errno;
  record.ssi_code = info.si_code;
  if (info.si_code == SI_TIMER) {
    record.ssi_tid = info.si_timerid;
    record.ssi_overrun = info.si_overrun;
  } else if (info.si_signo == SIGIO && info.si_code > 0) {
    record.ssi_band = static_cast<uint32_t>(info.si_band);
    record.ssi_fd = info.si_fd;
  } else {
    record.ssi_pid = info.si_pid;
    record.ssi_uid = info.si_uid;
  }
  if (info.si_signo == SIGCHLD && info.si_code > 0) {
    record.ssi_status = info.si_status;
    record.ssi_utime = info.si_utime;
    record.ssi_stime = info.si_stime;
  } else if (info.si_code < 0) {
    record.ssi_int = info.si_int;
    record.ssi_ptr = address_of(info.si_ptr);
  }
  return record;
}

}  // namespace

void update_signalfds() {
  if (signalfd_count == 0) return;
  const SignalSet pending = pending_anywhere();
  for (Emulated& each : emulated) {
    const bool readable = (pending & each.mask) != 0;
    if (!each.used || std::exchange(each.readable, readable) == readable) continue;
    uint64_t count = 1;
    os::sys(readable ? SYS_write : SYS_read, each.descriptor, &count, sizeof count);
  }
}

long on_signalfd(Call& call) {
  const int flags = call.number == SYS_signalfd4 ? call.integer(3) : 0;
  SignalSet mask = 0;
  if (call[2] != sizeof mask || (flags & ~(SFD_CLOEXEC | SFD_NONBLOCK)) != 0) return -EINVAL;
  if (!read_user(mask, call[1])) return -EFAULT;
  const SignalLock locked;
  Emulated* entry = find(call.integer(0));
  if (call.integer(0) == -1) {
    entry = std::ranges::find_if(emulated, [](auto& each) { return !each.used; });
    const long descriptor = entry == std::end(emulated) ? -EMFILE : os::sys(SYS_eventfd2, 0, flags);
    if (os::failed(descriptor)) return descriptor;
    entry->descriptor = static_cast<int>(descriptor);
    entry->readable = false;
    entry->used = true;
    ++signalfd_count;
  }
  if (entry == nullptr) return -EINVAL;
  entry->mask = mask & ~kUnblockable;
  return entry->descriptor;
}

long on_read(Call& call) {
  const Emulated* source = signalfd_count == 0 ? nullptr : find(call.integer(0));
  if (source == nullptr) return pass(call);
  constexpr long kSize = sizeof(signalfd_siginfo);
  if (call[2] < kSize) return -EINVAL;
  const bool blocks = (os::sys(SYS_fcntl, call[0], F_GETFL) & O_NONBLOCK) == 0;
  long done = 0;
  for (; done + kSize <= call[2]; done += kSize) {
    siginfo_t info{};
    const long result = await_signal(source->mask, blocks && done == 0 ? os::kForever : 0ns, info);
    if (result < 0) return done != 0 ? done : result == -EINTR ? kRestartIfAsked : result;
    if (!write_user(call[1] + done, describe(info))) return -EFAULT;
  }
  return done;
}

void forget_signalfds(unsigned first, unsigned last) {
  if (signalfd_count == 0) return;
  const SignalLock locked;
  for (Emulated& each : emulated) {
    if (each.descriptor - first <= last - first && each.used.exchange(false)) --signalfd_count;
  }
}

void make_signalfds_real() {
  for (Emulated& each : emulated) {
    if (!each.used.exchange(false)) continue;
    const long flags = os::sys(SYS_fcntl, each.descriptor, F_GETFL) & O_NONBLOCK;
    const bool close_on_exec = (os::sys(SYS_fcntl, each.descriptor, F_GETFD) & FD_CLOEXEC) != 0;
    const long real = os::sys(SYS_signalfd4, -1, &each.mask, sizeof each.mask, flags);
    os::sys(SYS_dup3, real, each.descriptor, close_on_exec ? O_CLOEXEC : 0);
    os::sys(SYS_close, real);
  }
  signalfd_count = 0;
}

}  // namespace nv::process

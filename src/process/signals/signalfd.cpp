#include "process/signals/signalfd.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "os/files/proc.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/signals/delivery.h"
#include "process/signals/queues.h"
#include "process/user_memory.h"

namespace nv::process {

// A forked child ends them with make_signalfds_real().
NV_SHARED_STATE(std::atomic<int>, signalfd_count, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

struct Emulated {
  std::atomic<bool> used;
  int descriptor;
  SignalSet mask;
  bool readable;
};

using AllEmulated = std::array<Emulated, 32>;
NV_SHARED_STATE(AllEmulated, emulated, /*fork=*/os::kKept, /*resume=*/os::kKept);

Emulated* find(int descriptor) {
  auto* found =
      std::ranges::find_if(emulated, [&](auto& each) { return each.used && each.descriptor == descriptor; });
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

template <class Visit>
void for_each_descriptor_of(std::string_view kind, Visit visit) {
  os::for_each_number_in("/proc/thread-self/fd", [&](int descriptor) {
    if (os::kind_of_descriptor(descriptor).view() == kind) visit(descriptor);
  });
}

// Closes `replacement`. The descriptor keeps its flags, and with `keep_epoll` its place in epoll sets.
void replace_descriptor(int descriptor, int replacement, bool keep_epoll) {
  struct Watch {
    int set;
    epoll_event event;
  };
  os::ScopedArray<Watch> watches;
  const auto find_watches = [&](int set) {
    os::ScopedArray<os::EpollMember> members;
    os::list_epoll_set(set, members);
    for (const os::EpollMember& member : members) {
      if (member.descriptor == descriptor) watches.push_back({set, {member.events, {.u64 = member.data}}});
    }
  };
  if (keep_epoll) for_each_descriptor_of("anon_inode:[eventpoll]", find_watches);

  os::sys(SYS_fcntl, replacement, F_SETFL, os::sys(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK);
  const bool close_on_exec = (os::sys(SYS_fcntl, descriptor, F_GETFD) & FD_CLOEXEC) != 0;
  for (const Watch& watch : watches) os::sys(SYS_epoll_ctl, watch.set, EPOLL_CTL_DEL, descriptor, nullptr);
  os::sys(SYS_dup3, replacement, descriptor, close_on_exec ? O_CLOEXEC : 0);
  os::sys(SYS_close, replacement);
  for (const Watch& watch : watches)
    os::sys(SYS_epoll_ctl, watch.set, EPOLL_CTL_ADD, descriptor, &watch.event);
}

// With the signal lock held. Returns the entry's descriptor, or an error.
long add(SignalSet mask, int flags, int in_place_of) {
  Emulated* entry = std::ranges::find_if(emulated, [](auto& each) { return !each.used; });
  const long created = entry == std::end(emulated) ? -EMFILE : os::sys(SYS_eventfd2, 0, flags);
  if (os::failed(created)) return created;
  if (in_place_of >= 0) replace_descriptor(in_place_of, static_cast<int>(created), true);
  entry->descriptor = in_place_of >= 0 ? in_place_of : static_cast<int>(created);
  entry->mask = mask & ~kUnblockable;
  entry->readable = false;
  entry->used = true;
  ++signalfd_count;
  return entry->descriptor;
}

void emulate(int descriptor, SignalSet mask) {
  const SignalLock locked;
  const long result = add(mask, 0, descriptor);
  if (os::failed(result)) os::fatal("cannot take over a signalfd: ", os::Errno{result});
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
  if (call.integer(0) == -1) return add(mask, flags, -1);
  Emulated* entry = find(call.integer(0));
  if (entry == nullptr) return -EINVAL;
  entry->mask = mask & ~kUnblockable;
  return entry->descriptor;
}

long on_read(Call& call) {
  const Emulated* source = signalfd_count == 0 ? nullptr : find(call.integer(0));
  if (source == nullptr) return on_descriptor_query(call);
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

// Each descriptor gets an eventfd of its own, which behaves the same as long as they have the same mask.
void note_duplicate(int original, int copy) {
  if (const Emulated* source = signalfd_count == 0 ? nullptr : find(original)) emulate(copy, source->mask);
}

void adopt_signalfds() {
  for_each_descriptor_of("anon_inode:[signalfd]", [](int descriptor) {
    emulate(descriptor, os::read_fact(descriptor, "sigmask:", 16).value_or(0));
  });
}

// The child's epoll sets are still the parent's too, and so are left alone.
void make_signalfds_real() {
  for (Emulated& each : emulated) {
    if (!each.used.exchange(false)) continue;
    replace_descriptor(each.descriptor,
                       static_cast<int>(os::sys(SYS_signalfd4, -1, &each.mask, sizeof each.mask, 0)), false);
  }
  signalfd_count = 0;
}

}  // namespace nv::process

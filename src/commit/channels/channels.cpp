#include "commit/channels/channels.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>

#include "commit/channels/channel_keys.h"
#include "commit/channels/epoll_sets.h"
#include "commit/regions/region_log.h"
#include "process/calls/seccomp.h"
#include "process/user_memory.h"

namespace nv::commit {
namespace {

using process::Call;
using process::read_user;

// The channels that the kernel itself feeds from others. A receiver there may wake before the thread that
// asked for that has acquired anything, so it depends on all that was sent.
struct Joins {
  // A prime, since futex words are known by their addresses.
  static constexpr size_t kBits = 65521;

  std::atomic<bool> any{false};
  std::atomic<bool> any_unknown{false};
  std::array<std::atomic<uint64_t>, kBits / 64 + 1> bits{};

  void add(Key key) { bits[key % kBits / 64] |= uint64_t{1} << key % 64; }
  bool contain(Key key) const { return any && (bits[key % kBits / 64] >> key % 64 & 1) != 0; }
};
NV_SHARED_STATE(Joins, joins, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool may_carry(Channel channel) { return dependence.may_carry(key_of_channel(channel)); }

// Nothing can read a heap without names again, so its program need not spend time on that. A seccomp filter
// may punish the calls that it takes.
bool tells_channels_apart() { return options.has_names && !joins.any_unknown && !process::has_filter(); }

class Joiner final : public ChannelKeys {
 public:
  using ChannelKeys::add;
  void add(Key key) override { joins.add(key); }
};

class Sender final : public ChannelKeys {
 public:
  using ChannelKeys::add;
  void add(Key key) override {
    if (!std::exchange(has_sent_, true)) pass_dependence(key_of_channel(Channel::kAny));
    pass_dependence(key);
  }

 private:
  bool has_sent_ = false;
};

class Receiver final : public ChannelKeys {
 public:
  using ChannelKeys::add;
  void add(Key key) override {
    region_log.depend_on(key);
    if (joins.contain(key)) region_log.depend_on(key_of_channel(Channel::kAny));
  }
};

bool is_waiting_futex(const Call& call) {
  const long operation = call[1] & FUTEX_CMD_MASK;
  return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
}

bool is_waking_futex(const Call& call) {
  const long operation = call[1] & FUTEX_CMD_MASK;
  return operation == FUTEX_WAKE || operation == FUTEX_REQUEUE || operation == FUTEX_CMP_REQUEUE;
}

// A word in a shared mapping can have several addresses.
void add_futex(const Call& call, ChannelKeys& keys) {
  if ((call[1] & FUTEX_PRIVATE_FLAG) == 0) return keys.add(Channel::kSharedFutexes);
  keys.add(static_cast<Key>(call[0]));
  if ((call[1] & FUTEX_CMD_MASK) == FUTEX_WAKE_OP) keys.add(static_cast<Key>(call[4]));
}

void send_signal(int signal, ChannelKeys& keys) {
  keys.add(Channel::kSignal, signal);
  keys.add(Channel::kAnySignal);
  keys.add(Channel::kAnyPolled);
}

void send_to(int descriptor, long address, size_t size, ChannelKeys& keys) {
  Destination destination;
  size = std::min(size, sizeof destination.address);
  if (address != 0 && process::nv_copy(&destination.address, at(address), size)) destination.size = size;
  add_keys_to_send(descriptor, destination, keys);
}

void send_messages(const Call& call, size_t count, ChannelKeys& keys) {
  msghdr message{};
  for (size_t i = 0; i < count && read_user(message, call[1] + static_cast<long>(i * sizeof(mmsghdr))); ++i) {
    if (i == 0 || message.msg_name != nullptr)
      send_to(call.integer(0), os::to_word(message.msg_name), message.msg_namelen, keys);
  }
}

void add_keys_of_waking(const Call& call, ChannelKeys& keys) {
  const auto send = [&](size_t argument) { add_keys_to_send(call.integer(argument), {}, keys); };
  switch (call.number) {
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
    case SYS_vmsplice:
    case SYS_sendfile:
    case SYS_mq_timedsend:
    case SYS_shutdown:
    case SYS_flock:
    case SYS_close: return send(0);
    case SYS_tee: return send(1);
    case SYS_splice:
    case SYS_copy_file_range: return send(2);
    case SYS_sendto: return send_to(call.integer(0), call[4], call.integer(5), keys);
    case SYS_connect: return send_to(call.integer(0), call[1], call.integer(2), keys);
    case SYS_sendmsg: return send_messages(call, 1, keys);
    case SYS_sendmmsg: return send_messages(call, std::min<unsigned>(call[2], IOV_MAX), keys);
    case SYS_epoll_ctl: return add_keys_to_watch(call.integer(2), keys);
    case SYS_futex: return is_waiting_futex(call) ? void() : add_futex(call, keys);
    case SYS_msgsnd: return keys.add(Channel::kMessageQueue, call.integer(0));
    case SYS_semop:
    case SYS_semtimedop: return keys.add(Channel::kSemaphoreSet, call.integer(0));
    case SYS_kill:
    case SYS_tkill:
    case SYS_rt_sigqueueinfo: return send_signal(call.integer(1), keys);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo: return send_signal(call.integer(2), keys);
    case SYS_alarm:
    case SYS_setitimer:
    case SYS_timer_settime: return send_signal(0, keys);
    case SYS_getitimer:
    case SYS_timer_gettime:
    case SYS_timer_getoverrun:
    case SYS_timer_delete: return;
    default: return keys.add(Channel::kUnknown);
  }
}

void receive_signal(long signal, ChannelKeys& keys) {
  // The kernel sends these for what happens to descriptors.
  if (signal == SIGIO || signal == SIGURG) return keys.add(Channel::kAny);
  if (signal == SIGCHLD) return keys.add(Channel::kAnySignal);
  keys.add(Channel::kSignal, signal);
  keys.add(Channel::kSignal, 0);
}

void receive_signal(const siginfo_t& signal, ChannelKeys& keys) {
  const bool is_about_descriptor =
      signal.si_code == SI_MESGQ || signal.si_code == SI_SIGIO ||
      (signal.si_code >= POLL_IN && signal.si_code <= POLL_HUP && signal.si_signo != SIGCHLD);
  is_about_descriptor ? keys.add(Channel::kAny) : receive_signal(signal.si_signo, keys);
}

void receive_awaited_signal(const Call& call, long signal, ChannelKeys& keys) {
  siginfo_t info{};
  call[1] != 0 && read_user(info, call[1]) ? receive_signal(info, keys) : receive_signal(signal, keys);
}

void receive_polled(const Call& call, ChannelKeys& keys) {
  pollfd entry{};
  for (long i = 0; i < call.integer(1) && read_user(entry, call[0] + i * static_cast<long>(sizeof entry));
       ++i) {
    if (entry.revents != 0) add_keys_to_receive(entry.fd, (entry.revents & POLLERR) != 0, keys);
  }
}

void receive_selected(const Call& call, ChannelKeys& keys) {
  for (const long set : {call[1], call[2], call[3]}) {
    uint64_t bits = 0;
    for (int first = 0; set != 0 && first < call.integer(0) && read_user(bits, set + first / 8);
         first += 64) {
      store::for_each_bit(bits, [&](size_t bit) {
        const int descriptor = first + static_cast<int>(bit);
        if (descriptor < call.integer(0)) add_keys_to_receive(descriptor, false, keys);
      });
    }
  }
}

void receive_events(const Call& call, long count, ChannelKeys& keys) {
  constexpr std::array kWakers{Channel::kAnyPolled, Channel::kAnyFile, Channel::kTerminalOutput};
  if (std::ranges::none_of(kWakers, may_carry)) return;
  epoll_event event{};
  for (long i = 0; i < count && read_user(event, call[1] + i * static_cast<long>(sizeof event)); ++i) {
    const std::span<const int> descriptors = find_in_epoll_set(call.integer(0), event.data.u64);
    if (descriptors.empty()) return keys.add(Channel::kAny);
    for (const int descriptor : descriptors)
      add_keys_to_receive(descriptor, (event.events & EPOLLERR) != 0, keys);
  }
}

void add_keys_of_waiting(const Call& call, long result, ChannelKeys& keys) {
  const bool has_failed = result < 0 && result != -EINPROGRESS;
  const auto receive = [&](size_t argument) {
    add_keys_to_receive(call.integer(argument), has_failed, keys);
  };
  switch (call.number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_getdents:
    case SYS_getdents64:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_vmsplice:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_mq_timedreceive:
    case SYS_shutdown:
    case SYS_flock:
    case SYS_splice:
    case SYS_tee:
    case SYS_copy_file_range: return receive(0);
    case SYS_sendfile: return receive(1);
    case SYS_poll:
    case SYS_ppoll: return receive_polled(call, keys);
    case SYS_select:
    case SYS_pselect6: return receive_selected(call, keys);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2: return receive_events(call, result, keys);
    case SYS_futex: return add_futex(call, keys);
    case SYS_msgrcv: return keys.add(Channel::kMessageQueue, call.integer(0));
    case SYS_semop:
    case SYS_semtimedop: return keys.add(Channel::kSemaphoreSet, call.integer(0));
    case SYS_rt_sigtimedwait: return receive_awaited_signal(call, result, keys);
    case SYS_wait4:
    case SYS_waitid: return keys.add(Channel::kAnySignal);
    default: return keys.add(Channel::kAny);
  }
}

bool has_learnt_nothing(const Call& call, long result) {
  switch (call.number) {
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_rt_sigtimedwait: return result <= 0;
    // The C library tries nscd's socket for every look-up of a user or a host.
    case SYS_connect: return result == -ENOENT || process::was_interrupted(result) || result == -EAGAIN;
    // One that would not wait has seen its word change.
    case SYS_futex: return (is_waking_futex(call) && result >= 0) || result == -ETIMEDOUT;
    default: return result == -EAGAIN || result == -EBADF || process::was_interrupted(result);
  }
}

template <class Find>
void acquire_found(Find find) {
  if (process::acquires_wanted.load(std::memory_order_acquire) != 0 && may_carry(Channel::kAny)) {
    Receiver receiver;
    receiver.add(tells_channels_apart() ? Channel::kUnknown : Channel::kAny);
    if (tells_channels_apart()) find(receiver);
  }
  refresh();
}

}  // namespace

void note_joining(const Call& call) {
  if (!planned_policy().logs_releases || !options.has_names) return;
  Joiner joiner;
  if (call.number == SYS_futex) {
    joiner.add(static_cast<Key>(call[0]));
    joiner.add(Channel::kSharedFutexes);
  } else if (process::has_filter()) {
    joins.any_unknown = true;
  } else {
    add_keys_of_waking(call, joiner);
  }
  joins.any = true;
}

void release_to_channels(const Call& call) {
  if (!dependence.may_carry(own_key())) return;
  Sender sender;
  tells_channels_apart() ? add_keys_of_waking(call, sender) : sender.add(Channel::kUnknown);
}

void acquire_from_channels(const Call& call, long result) {
  if (has_learnt_nothing(call, result)) return refresh();
  acquire_found([&](ChannelKeys& keys) { add_keys_of_waiting(call, result, keys); });
}

void acquire_from_signal(const siginfo_t& signal) {
  acquire_found([&](ChannelKeys& keys) { receive_signal(signal, keys); });
}

}  // namespace nv::commit

#include "process/calls/remote_calls.h"

#include <linux/prctl.h>

#include <cstring>

#include "process/life/parking.h"
#include "process/safepoint.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constexpr pid_t kEveryThread = 0;

struct RemoteCalls {
  os::Lock lock;
  uint32_t count;
  std::atomic<uint32_t> current;  // Its number, or 0.
  std::atomic<pid_t> addressee;
  Call call;
  char name[kNameSize];
  std::atomic<uint32_t>
      last_made[kMaxThreads];  // The number of the last that each thread's process has made.

  // The count goes on, so that no old number is taken for a new one.
  void abandon() {
    lock.reset();
    current = 0;
  }
};
NV_SHARED_STATE(RemoteCalls, remote, /*fork=*/&RemoteCalls::abandon, /*resume=*/os::kKept);

bool owes_call(const Thread& thread) {
  const uint32_t current = remote.current;
  const pid_t addressee = remote.addressee;
  return current != 0 && thread.live() && (addressee == kEveryThread || addressee == thread.id()) &&
         remote.last_made[thread.index()] != current;
}

// With the lock held, and counted as blocked.
void send_call(pid_t addressee, const Call& call) {
  stop_parking();
  remote.call = call;
  remote.addressee = addressee;
  remote.last_made[self.index] = ++remote.count;
  remote.current = remote.count;
  // One that runs may start another in a slot that has been looked at, so two sweeps must agree.
  const auto is_done = [] {
    return std::ranges::none_of(all_threads(), owes_call) && std::ranges::none_of(all_threads(), owes_call);
  };
  do {
    for (Thread& thread : all_threads()) {
      if (owes_call(thread)) interrupt(thread);
    }
  } while (!progress.wait_until(is_done, 1ms));
  remote.current = 0;
}

bool send_name(pid_t id, const char* name) {
  const Blocked blocked;
  const os::Locked locked(remote.lock);
  if (find_thread_by_id(id) == nullptr) return false;
  std::memcpy(remote.name, name, kNameSize);
  send_call(id, make_call(SYS_prctl, PR_SET_NAME, &remote.name[0]));
  return true;
}

}  // namespace

bool name_thread(pid_t id, const char* name) {
  char copy[kNameSize] = {};
  std::strncpy(copy, name, kNameSize - 1);
  const RuntimeScope scope;
  return send_name(id, copy);
}

bool name_from_gate(pid_t id, const char* name) {
  const Unmasked unmasked;
  return send_name(id, name);
}

void repeat_in_other_threads(const Call& call) {
  // Another thread may have a call for this one.
  const Unmasked unmasked;
  const Blocked blocked;
  const os::Locked locked(remote.lock);
  send_call(kEveryThread, call);
}

void hand_down_remote_calls(const Thread& child) {
  if (remote.count != 0) remote.last_made[child.index()] = remote.last_made[self.index].load();
}

void make_remote_call() {
  const uint32_t current = remote.current;
  if (!owes_call(*self.thread)) return;
  call_directly(remote.call);
  remote.last_made[self.index] = current;
  progress.notify();
}

}  // namespace nv::process

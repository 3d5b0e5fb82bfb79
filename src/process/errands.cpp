#include "process/errands.h"

#include <linux/prctl.h>

#include <cstring>

#include "process/life/parking.h"
#include "process/names.h"
#include "process/safepoint.h"
#include "process/signals/real.h"

namespace nv::process {
namespace {

constexpr pid_t kEveryThread = 0;

struct Errands {
  os::Lock lock;
  uint32_t count;
  std::atomic<uint32_t> current;  // Its number, or 0.
  std::atomic<pid_t> addressee;
  Call call;
  char name[kNameSize];
};

constinit Errands errands{};
// The number of the last that each thread's process has run.
constinit std::atomic<uint32_t> errands_run[kMaxThreads] = {};

bool owes_errand(const Thread& thread) {
  const uint32_t current = errands.current;
  const pid_t addressee = errands.addressee;
  return current != 0 && thread.live() && (addressee == kEveryThread || addressee == thread.id()) &&
         errands_run[thread.index()] != current;
}

// With the lock held, and counted as blocked.
void send_on_errand(pid_t addressee, const Call& call) {
  stop_parking();
  errands.call = call;
  errands.addressee = addressee;
  errands_run[self.index] = ++errands.count;
  errands.current = errands.count;
  // One that runs may start another in a slot that has been looked at, so two sweeps must agree.
  const auto is_done = [] {
    return std::ranges::none_of(all_threads(), owes_errand) &&
           std::ranges::none_of(all_threads(), owes_errand);
  };
  do {
    for (Thread& thread : all_threads()) {
      if (owes_errand(thread)) interrupt(thread);
    }
  } while (!progress.wait_until(is_done, 1ms));
  errands.current = 0;
}

bool send_name(pid_t id, const char* name) {
  const Blocked blocked;
  const os::Locked locked(errands.lock);
  if (find_thread_by_id(id) == nullptr) return false;
  std::memcpy(errands.name, name, kNameSize);
  send_on_errand(id, make_call(SYS_prctl, PR_SET_NAME, &errands.name[0]));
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
  // Another thread may have an errand for this one.
  const Unmasked unmasked;
  const Blocked blocked;
  const os::Locked locked(errands.lock);
  send_on_errand(kEveryThread, call);
}

void hand_down_errands(const Thread& child) {
  if (errands.count != 0) errands_run[child.index()] = errands_run[self.index].load();
}

void run_errand() {
  const uint32_t current = errands.current;
  if (!owes_errand(*self.thread)) return;
  call_directly(errands.call);
  errands_run[self.index] = current;
  progress.notify();
}

void reset_errands() {
  errands.lock.reset();
  errands.current = 0;
}

}  // namespace nv::process

#include "process/names.h"

#include <linux/prctl.h>

#include <cstring>

#include "process/life/parking.h"
#include "process/safepoint.h"

namespace nv::process {
namespace {

constinit os::Lock request_lock;
constinit std::atomic<Thread*> asked{nullptr};
constinit char requested_name[kNameSize] = {};

}  // namespace

bool name_thread(pid_t id, const char* name) {
  char copy[kNameSize] = {};
  std::strncpy(copy, name, kNameSize - 1);
  const RuntimeScope scope;
  stop_parking();
  const Blocked blocked;
  const os::Locked locked(request_lock);
  Thread* thread = find_thread_by_id(id);
  if (thread == nullptr) return false;
  std::memcpy(requested_name, copy, kNameSize);
  asked = thread;
  do {
    interrupt(*thread);
  } while (
      !progress.wait_until([&] { return asked == nullptr || thread->id() != id || !thread->live(); }, 1ms));
  asked = nullptr;
  return true;
}

void take_requested_name() {
  if (asked != self.thread) return;
  os::sys(SYS_prctl, PR_SET_NAME, &requested_name[0]);
  asked = nullptr;
  progress.notify();
}

void reset_names() {
  request_lock.reset();
  asked = nullptr;
}

}  // namespace nv::process

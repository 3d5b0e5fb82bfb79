#include "features/resume/requests.h"

#include "features/resume/committer.h"
#include "features/resume/job.h"
#include "os/atomic.h"

namespace nv::resume {
namespace {

struct Requests {
  std::atomic<uint64_t> wanted_attempt{0};
  os::Event attempt_ended;
  Duration next_look{};
  bool is_in_child = false;

  void leave_job() { is_in_child = true; }
  // The attempt that a thread comes back waiting for is the one that it has been resumed from.
  void wake_waiters() { attempt_ended.notify(); }
};
NV_SHARED_STATE(Requests, requests, /*fork=*/&Requests::leave_job, /*resume=*/&Requests::wake_waiters);

// On a shared file system each look asks the server, so they take a thousandth of the time.
bool is_asked_from_outside() {
  const Duration start = os::now();
  if (start < requests.next_look) return false;
  const bool is_asked = is_attempt_requested(job.attempts.begun + 1);
  requests.next_look = start + std::min<Duration>(1000 * (os::now() - start), 1s);
  return is_asked;
}

}  // namespace

bool is_commit_asked() {
  if (requests.wanted_attempt <= job.attempts.begun && is_asked_from_outside())
    os::raise_to(requests.wanted_attempt, job.attempts.begun + 1);
  return requests.wanted_attempt > job.attempts.begun;
}

Attempt::Attempt() {
  ++job.attempts.begun;
  publish_attempts();
}

void Attempt::end(bool has_succeeded) {
  if (std::exchange(has_ended_, true)) return;
  if (has_succeeded) job.attempts.succeeded = job.attempts.begun.load();
  job.attempts.ended = job.attempts.begun.load();
  publish_attempts();
  requests.attempt_ended.notify();
}

// The thread waits in the program's own context, where it can pause.
long commit_and_wait() {
  constexpr Duration kPatience = 1s;
  if (requests.is_in_child) return -EPERM;
  const uint64_t first = job.attempts.begun + 1;
  for (const Duration deadline = os::now() + kPatience; !job.is_blocked; os::sleep_for(20ms)) {
    const uint64_t wanted = job.attempts.begun + 1;
    const bool is_last = os::now() >= deadline;
    os::raise_to(requests.wanted_attempt, wanted);
    wake_committer();
    requests.attempt_ended.wait_until([&] { return job.attempts.ended >= wanted; });
    if (job.attempts.succeeded >= first) return 0;
    if (is_last && !job.is_blocked) return -EBUSY;
  }
  return -EIO;
}

}  // namespace nv::resume

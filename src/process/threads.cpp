#include "process/threads.h"

#include <cstring>

#include "os/atomic.h"
#include "process/process.h"

namespace nv::process {

constinit Thread thread_table[kMaxThreads];
NV_PER_THREAD Self self;

namespace {

constinit std::atomic<ThreadIndex> slots_used{1};

}  // namespace

std::span<Thread> all_threads() { return {thread_table, slots_used.load()}; }

Thread* find_live_thread(pid_t pid) {
  for (Thread& thread : all_threads()) {
    if (pid > 0 && thread.pid.load(std::memory_order_relaxed) == pid && thread.live()) return &thread;
  }
  return nullptr;
}

Thread* find_thread_by_id(pid_t id) {
  for (Thread& thread : all_threads()) {
    if (id > 0 && thread.id() == id && thread.live()) return &thread;
  }
  return nullptr;
}

// A free slot is left blocked and without a pid, so nobody signals or awaits a thread that has yet to start.
Thread* claim_thread() {
  for (ThreadIndex index = kMainThread + 1; index < kMaxThreads; ++index) {
    Thread& thread = thread_table[index];
    Life expected = Life::kFree;
    if (thread.life.load() != expected || !thread.life.compare_exchange_strong(expected, Life::kLive))
      continue;
    thread.activity = Activity::kBlocked;
    thread.untied = true;
    thread.call.number = CurrentCall::kNone;
    os::raise_to(slots_used, index + 1);
    return &thread;
  }
  return nullptr;
}

void reset_threads() {
  std::memset(static_cast<void*>(thread_table), 0, all_threads().size_bytes());
  slots_used = 1;
}

// A slot's counters go on counting for its next thread.
void sum_counters(config::Counters& total) {
  for (const Thread& thread : all_threads()) total.add(thread.counters);
}

}  // namespace nv::process

#include "process/threads.h"

#include <cstring>

#include "os/atomic.h"
#include "process/process.h"

namespace nv::process {
namespace {

// It is the main thread of a program that is asleep.
void become_main_thread() {
  self.thread = &thread_table[self.index = kMainThread];
  self.attention = false;
  self.interest = 0;
  self.readable = self.writable = {};
}

}  // namespace

NV_SHARED_STATE(ThreadTable, thread_table, /*fork=*/&ThreadTable::clear, /*resume=*/os::kKept);
NV_THREAD_STATE(Self, self, /*fork=*/become_main_thread, /*resume=*/os::kKept);

void ThreadTable::clear() {
  std::memset(static_cast<void*>(slots), 0, (last_used.exchange(0) + 1) * sizeof(Thread));
}

std::span<Thread> all_threads() { return {thread_table.slots, thread_table.last_used.load() + 1}; }

Thread* find_thread_by_pid(pid_t pid) {
  for (Thread& thread : all_threads()) {
    if (pid > 0 && thread.pid == pid) return &thread;
  }
  return nullptr;
}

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
    os::raise_to(thread_table.last_used, index);
    return &thread;
  }
  return nullptr;
}

// A slot's counters go on counting for its next thread.
void sum_counters(config::Counters& total) {
  for (const Thread& thread : all_threads()) total.add(thread.counters);
}

}  // namespace nv::process

// The table of the program's threads, which they all share.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <span>

#include "config/counters.h"
#include "os/clock.h"
#include "os/state.h"

namespace nv::process {

using ThreadIndex = uint32_t;
using SignalSet = uint64_t;

constexpr ThreadIndex kMaxThreads = 16384;
constexpr ThreadIndex kMainThread = 0;

enum class Life : uint32_t {
  kFree,
  kLive,
  kParked,  // Its thread has exited, and its process waits to be given another.
  kExited,  // Of its own will. The supervisor frees the slot once it has reaped the process.
};

enum class Activity : uint32_t {
  kRunning,
  kPoked,    // A poke is on its way, and the thread waits for it rather than let it interrupt a system call.
  kBlocked,  // It will catch up before it touches the program's memory again, so it needs no poke.
};

// A list of queued signals, guarded by the signal lock. The set may be read without it.
struct SignalQueue {
  std::atomic<SignalSet> set;
  uint32_t first = 0;
};

// The system call that a thread is in; see standstill.h.
struct CurrentCall {
  static constexpr long kNone = -1;

  std::atomic<long> number;
  std::atomic<long> arguments[4];
  std::atomic<uint32_t> serial;
  std::atomic<bool> is_for_semaphore;
};

struct alignas(64) Thread {
  std::atomic<Activity> activity;
  std::atomic<Life> life;
  std::atomic<pid_t> pid;
  std::atomic<pid_t> alias;      // The id that the program knows the thread by, if that is not the pid.
  std::atomic<bool> registered;  // Its creator has finished with the slot.
  std::atomic<bool> interrupted;
  std::atomic<bool> untied;  // It would outlive the main thread; see tie_to_first_process().
  std::atomic<uint64_t> mappings_seen;
  std::atomic<SignalSet> mask;
  std::atomic<SignalSet> awaited;  // What it is in sigwait for.
  SignalQueue pending;
  std::atomic<long> exit_word;       // What its joiner sleeps on.
  std::atomic<Duration> vain_since;  // See Standstill.
  alignas(64) CurrentCall call;
  alignas(64) config::Counters counters;

  bool live() const { return life.load() == Life::kLive; }
  pid_t id() const { return alias != 0 ? alias.load() : pid.load(); }
  ThreadIndex index() const;
};

struct ThreadTable {
  Thread slots[kMaxThreads];
  std::atomic<ThreadIndex> last_used;

  [[gnu::always_inline]] constexpr Thread& operator[](size_t index) { return slots[index]; }
  void clear();
};
NV_EXTERN ThreadTable thread_table;

inline ThreadIndex Thread::index() const { return static_cast<ThreadIndex>(this - thread_table.slots); }
// The pid as the program knows it.
inline pid_t program_id() { return thread_table[kMainThread].id(); }

// Every slot that has been used, free ones included.
std::span<Thread> all_threads();
// By the pid of its process, whether or not it is live.
Thread* find_thread_by_pid(pid_t pid);
Thread* find_live_thread(pid_t pid);
Thread* find_thread_by_id(pid_t id);
// A live slot that counts as blocked, or null if there are too many.
Thread* claim_thread();

}  // namespace nv::process

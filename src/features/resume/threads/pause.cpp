#include "features/resume/threads/pause.h"

#include <sched.h>

#include "features/resume/image/vdso.h"
#include "features/resume/saving/tracking.h"
#include "features/resume/threads/clock_shift.h"
#include "features/resume/threads/saved_thread.h"
#include "features/resume/undo/writes.h"
#include "os/files/descriptors.h"
#include "os/text.h"
#include "process/calls/cpu_time.h"
#include "process/life/supervisor.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/change.h"
#include "process/memory/conversion/command_line.h"
#include "process/memory/files/held_files.h"
#include "process/signals/real.h"
#include "process/signals/routing.h"

namespace nv::resume {

namespace {

using process::all_threads;
using process::kMainThread;
using process::Thread;
using process::thread_table;

struct Saving final : process::StopTask {
  const std::atomic<bool>* unwanted = nullptr;
  Duration user_time{};
  Duration system_time{};
  std::atomic<uint32_t> ids_given{0};

  // The vDSO is another in the next run.
  bool may_run_at(Address code) override { return !is_in_vdso(code); }
  void run() override {
    open_own_watcher();
    save_thread();
  }
  void continue_after() override { FileChange::continue_after_pause(); }
  bool is_unwanted() override { return *unwanted; }
};
NV_SHARED_STATE(Saving, saving, /*fork=*/os::kKept, /*resume=*/os::kKept);

Saving& saving_unless(const std::atomic<bool>& is_unwanted) {
  saving.unwanted = &is_unwanted;
  return saving;
}

void save_cpu_time() {
  const Duration total = process::program_cpu_time(process::kPrecise);
  saving.user_time = std::min(process::program_cpu_time(process::kUserOnly), total);
  saving.system_time = total - saving.user_time;
}

// A timer's signal must be either queued or still to come.
void save_timers_and_their_signals() {
  constexpr int kMostRounds = 64;
  save_timers();
  for (int round = 0; round < kMostRounds && process::route_pending_signals(); ++round) save_timers();
}

// The threads keep their ids, which the C library has in its locks.
void forget_old_processes() {
  for (Thread& thread : all_threads()) {
    const bool comes_back = thread.live() || thread.index() == kMainThread;
    thread.alias = comes_back ? thread.id() : 0;
    thread.pid = 0;
    thread.registered = false;
    thread.interrupted = false;
    thread.activity = process::Activity::kBlocked;
    if (!comes_back) thread.life = process::Life::kFree;
  }
  process::family.root = thread_table[kMainThread].pid = static_cast<pid_t>(os::sys(SYS_getpid));
}

void start_worker(Thread& slot) {
  constexpr long kFlags =
      CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_CHILD_SETTID | process::kWorkerExitSignal;
  const long pid = os::sys(SYS_clone, kFlags, 0, nullptr, &slot.pid, 0);
  if (os::failed(pid)) os::fatal("cannot start the job's threads (see ulimit -u): ", os::Errno{pid});
  if (pid == 0) {
    load_thread(slot.index());
    enter_loaded_thread();
  }
  slot.pid = static_cast<pid_t>(pid);
  slot.registered = true;
}

}  // namespace

Pause::Pause(Duration timeout, const std::atomic<bool>& is_unwanted)
    : deadline_(os::now() + timeout),
      stop_(saving_unless(is_unwanted), timeout),
      has_timed_out_(!complete() && os::now() >= deadline_) {
  if (!complete()) return;
  process::hold_supervisor();
  save_timers_and_their_signals();
  save_cpu_time();
  save_clocks();
}

Pause::~Pause() {
  if (complete()) process::release_supervisor();
  process::memfd->zero(kSavedThreads);
}

pid_t Pause::witness() {
  const std::span<Thread> threads = all_threads();
  const auto found = std::ranges::find_if(threads, &Thread::live);
  return found == threads.end() ? 0 : found->pid.load();
}

void revive() {
  os::forget_kept_descriptors_unless(process::is_held_descriptor);
  shift_clocks();
  process::carry_cpu_time(saving.user_time, saving.system_time);
  forget_old_processes();
  os::apply_shared_resume_fates();
  note_launchers_scheduling();
  // A main thread that has exited still answers pokes, for which any thread's globals will do.
  load_thread(std::ranges::find_if(all_threads(), &Thread::live)->index());
  process::self.thread = &thread_table[process::self.index = kMainThread];
  process::show_command_line_again(process::grown_break().begin);
  process::install_real_handlers();
  for (Thread& thread : all_threads().subspan(1)) {
    if (thread.live()) start_worker(thread);
  }
  restore_timers();
  process::start_supervisor();
  // None may run before all have loaded themselves, since the next pause overwrites what they load.
  process::await_resumed_threads();
  process::memfd->zero(kSavedThreads);
}

void continue_revived() {
  process::end_resumed_stop();
  if (process::self.thread->live()) enter_loaded_thread();
  process::self.in_gate = true;
  process::set_real_mask(process::kAsynchronous);
  os::sleep_for_ever();
}

// The threads that came back have the ids of processes that are gone, which a new one could get. No process
// has one of these, and they still fit a futex word and a CPU clock's id.
void give_id_to(Thread& thread) {
  constexpr uint32_t kPidLimit = 1 << 22;
  constexpr uint32_t kChoices = 1 << 27;
  if (thread_table[kMainThread].alias != 0 && thread.alias == 0)
    thread.alias = static_cast<pid_t>(kPidLimit + saving.ids_given++ % kChoices);
}

}  // namespace nv::resume

#include "process/life/pause.h"

#include <sched.h>

#include "os/files/descriptors.h"
#include "os/text.h"
#include "process/calls/clock_shift.h"
#include "process/calls/cpu_time.h"
#include "process/life/death.h"
#include "process/life/parking.h"
#include "process/life/saved_thread.h"
#include "process/life/supervisor.h"
#include "process/memory/calls/map_calls.h"
#include "process/memory/change.h"
#include "process/memory/command_line.h"
#include "process/memory/held_files.h"
#include "process/signals/real.h"
#include "process/signals/routing.h"
#include "process/signals/timers/timers.h"

namespace nv::process {

constinit Saver* saver = nullptr;
constinit std::atomic<uint32_t> threads_leaving{0};

namespace {

// A stage is a multiple of kStages, plus one of these. Threads save themselves only once all have gathered,
// so that each has followed every change to the mappings.
constexpr uint32_t kGathering = 1;
constexpr uint32_t kSaving = 2;
constexpr uint32_t kStages = 4;

constinit os::FutexWord stage{0};
constinit std::atomic<uint32_t> stages_reached[kMaxThreads] = {};

void reach(uint32_t awaited) {
  stages_reached[self.index] = awaited;
  const Blocked blocked;
  while (stage == awaited) os::futex_wait(stage, awaited);
}

void enter_stage(uint32_t next) {
  stage = next;
  os::futex_wake(stage);
}

void end_pause() { enter_stage(align_up(stage, kStages)); }

// A thread that is found where it cannot pause goes on, hence the repeated interruptions.
bool await_stage(Duration deadline, const std::atomic<bool>& is_unwanted) {
  const auto is_behind = [](const Thread& thread) {
    return thread.live() &&
           (stages_reached[thread.index()] != stage || thread.activity != Activity::kBlocked);
  };
  // One that runs may start another in a slot that has been looked at, so two sweeps must agree.
  const auto have_all_reached = [&] {
    return std::ranges::none_of(all_threads(), is_behind) && std::ranges::none_of(all_threads(), is_behind) &&
           threads_leaving == 0;
  };
  for (Duration patience = 200us;
       os::now() < deadline && !is_unwanted && !program_is_ending() && !program_is_exiting();
       patience = std::min<Duration>(2 * patience, 4ms)) {
    for (Thread& thread : all_threads()) {
      if (stage % kStages == kGathering && is_behind(thread)) interrupt(thread);
    }
    if (progress.wait_until(have_all_reached, patience)) return !program_is_ending() && Pause::witness() != 0;
  }
  return false;
}

// A timer's signal must be either queued or still to come.
void save_timers_and_their_signals() {
  constexpr int kMostRounds = 64;
  save_timers();
  for (int round = 0; round < kMostRounds && route_pending_signals(); ++round) save_timers();
}

void forget_old_processes() {
  for (Thread& thread : all_threads()) {
    const bool comes_back = thread.live() || thread.index() == kMainThread;
    thread.alias = comes_back ? thread.id() : 0;
    thread.pid = 0;
    thread.registered = false;
    thread.interrupted = false;
    thread.activity = Activity::kBlocked;
    if (!comes_back) thread.life = Life::kFree;
  }
  family.root = thread_table[kMainThread].pid = static_cast<pid_t>(os::sys(SYS_getpid));
  std::construct_at(&progress);
  empty_berths();
  reset_supervisor();
}

void start_worker(Thread& slot) {
  constexpr long kFlags = CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_CHILD_SETTID | kWorkerExitSignal;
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

void pause_if_asked(Address code) {
  const uint32_t gathering = stage;
  if (gathering % kStages != kGathering || self.busy != 0 || saver->is_transient(code)) return;
  {
    // A thread that has yet to come may need something of this one.
    const Unmasked unmasked;
    reach(gathering);
  }
  const uint32_t saving = gathering - kGathering + kSaving;
  if (stage != saving) return;
  const SignalSet mask = set_real_mask(kAsynchronous);
  catch_up();
  save_thread();
  reach(saving);
  saver->thread_continues();
  set_real_mask(mask);
}

Pause::Pause(Duration timeout, const std::atomic<bool>& is_unwanted) {
  const uint32_t idle = stage;
  enter_stage(idle + kGathering);
  const Duration deadline = os::now() + timeout;
  if (!await_stage(deadline, is_unwanted)) {
    has_timed_out_ = os::now() >= deadline;
    return;
  }
  enter_stage(idle + kSaving);
  if (!await_stage(os::kForever, std::atomic<bool>(false))) return;
  hold_supervisor();
  save_timers_and_their_signals();
  save_cpu_time();
  save_clocks();
  complete_ = true;
}

Pause::~Pause() {
  if (complete_) release_supervisor();
  memfd->zero(kSavedThreads);
  end_pause();
}

pid_t Pause::witness() {
  const std::span<Thread> threads = all_threads();
  const auto found = std::ranges::find_if(threads, &Thread::live);
  return found == threads.end() ? 0 : found->pid.load();
}

void revive() {
  os::forget_kept_descriptors_unless(is_held_descriptor);
  shift_clocks();
  carry_cpu_time();
  const int parent_death_signal = family.parent_death_signal;
  forget_old_processes();
  os::apply_shared_resume_fates();
  family.parent_death_signal = parent_death_signal;
  note_launchers_scheduling();
  // A main thread that has exited still answers pokes, for which any thread's globals will do.
  load_thread(std::ranges::find_if(all_threads(), &Thread::live)->index());
  self.thread = &thread_table[self.index = kMainThread];
  show_command_line_again(grown_break().begin);
  install_real_handlers();
  for (Thread& thread : all_threads()) stages_reached[thread.index()] = 0;
  for (Thread& thread : all_threads().subspan(1)) {
    if (thread.live()) start_worker(thread);
  }
  revive_timers();
  start_supervisor();
  // None may run before all have loaded themselves, since the next pause overwrites what they load.
  const auto is_loading = [](const Thread& thread) {
    return thread.live() && stages_reached[thread.index()] != stage;
  };
  while (
      !progress.wait_until([&] { return std::ranges::none_of(all_threads().subspan(1), is_loading); }, 1ms)) {
  }
  memfd->zero(kSavedThreads);
}

void continue_revived() {
  end_pause();
  if (self.thread->live()) enter_loaded_thread();
  self.in_gate = true;
  set_real_mask(kAsynchronous);
  os::sleep_for_ever();
}

}  // namespace nv::process

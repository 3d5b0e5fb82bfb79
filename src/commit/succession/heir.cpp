#include "commit/succession/heir.h"

#include "commit/flusher.h"
#include "commit/regions/endings.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/succession/inherited_memory.h"
#include "commit/succession/takeover.h"
#include "commit/working_copy.h"
#include "process/signals/last_words.h"

namespace nv::commit {

NV_SHARED_STATE(std::atomic<Heir>, heir, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// A parent that is about to exit needs no longer. One that waits for this child should not wait much longer.
constexpr Duration kPatienceOfWorker = 250ms;
// A daemon may take a while to start, before it tells its parent to go.
constexpr Duration kSilenceOfDaemon = 30s;
constexpr size_t kLeastBacklog = 256 * kMiB;
constexpr std::string_view kStillInUse = "its parent or another program still has the store";
constexpr std::string_view kEndedBySignal = "a signal has ended it before it had the store";

// What the store's owner leaves to its children.
struct Owner {
  StoreAddress store;
  const PagePolicy* policy = nullptr;
  long session = 0;
  bool has_heirs = false;
  // Of the fork that is under way.
  bool forks_with_store = false;
  Heir next_child = Heir::kNone;
  const char* why_barred = nullptr;
};
NV_SHARED_STATE(Owner, owner, /*fork=*/os::kKept, /*resume=*/os::kKept);

struct Child {
  pid_t pid = 0;
  int generation = 0;
  uint64_t names_at_fork = 0;
  bool wrote_asleep = false;
  uint64_t regions_at_fork = 0;
  bool has_lost_regions = false;
  // With a persistent heap: where the log ended when the names were last looked at, and what that showed.
  store::Lsn names_seen_at;
  bool names_differ = false;
  Duration written_since{};
  std::atomic<int> claimants{0};
  std::atomic<bool> has_waited{false};
  std::atomic<bool> has_told{false};
  os::Text refusal;
};
NV_SHARED_STATE(Child, child, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool keeps_heap() { return options.settings->persist == config::Persist::kHeap; }

bool has_stand_in() { return heir == Heir::kWaiting || heir == Heir::kRefused; }

uint64_t digest_of_names() {
  uint64_t digest = 0;
  for (Observer* observer : observers) digest += observer->digest_of_names();
  return digest;
}

bool has_own_session() { return os::sys(SYS_getsid, 0) != owner.session; }

bool may_be_daemon() { return child.generation > 1 || has_own_session(); }

void start_child(int generation) {
  std::construct_at(&child);
  child.pid = static_cast<pid_t>(os::sys(SYS_getpid));
  child.generation = generation;
  if (keeps_heap()) child.names_at_fork = digest_of_names();
}

void tell_of_loss(std::string_view reason) {
  if (child.has_told.exchange(true)) return;
  os::warn("process ", child.pid, ", a forked child, has only a copy of ", owner.store.path,
           ", and what it writes to named memory is not kept: ", reason);
}

// Where all that malloc returns persists, any child writes to the heap. That counts only in a daemon.
bool is_any_write_to_be_kept(bool is_exec) { return !keeps_heap() || (!is_exec && has_own_session()); }

bool has_written_copy(bool is_exec) {
  return is_any_write_to_be_kept(is_exec) ? has_changed_since_fork()
                                          : digest_of_names() != child.names_at_fork;
}

bool has_committed(bool is_exec) {
  if (!child.wrote_asleep && !has_stand_in_commits()) return false;
  if (is_any_write_to_be_kept(is_exec)) return true;
  const os::Locked locked(maintenance_lock());
  if (!child.names_differ && std::exchange(child.names_seen_at, redo_log().tail()) != redo_log().tail())
    child.names_differ = digest_of_names() != child.names_at_fork;
  return child.names_differ;
}

void refuse(std::string_view reason) {
  if (heir != Heir::kWaiting) return;
  child.refusal = os::Text::of(reason);
  let_stand_in_forget();
  heir = Heir::kRefused;
}

// A parent that is closing its store is waited for beyond the patience.
bool await_takeover(Duration patience) {
  process::in_runtime([&] {
    ++child.claimants;
    const Duration deadline = os::now() + patience;
    // The flusher gets a look, even with no patience.
    for (Holder holder = Holder::kNone; heir == Heir::kWaiting; holder = find_holder(owner.store)) {
      if (holder == Holder::kRunning && os::now() >= deadline) break;
      wake_flusher();
      const process::Blocked blocked;
      os::sleep_for(1ms);
    }
    --child.claimants;
  });
  return heir == Heir::kNone;
}

std::string_view why_not_owner() { return heir == Heir::kWaiting ? kStillInUse : child.refusal.view(); }

void tell_why_not_owner() { tell_of_loss(why_not_owner()); }

uint64_t count_regions() {
  config::Counters total;
  process::sum_counters(total);
  return total[Counter::kRegions];
}

bool has_ended_regions() { return count_regions() != child.regions_at_fork; }

// A child of vfork has another pid, and must leave its parent's memory alone.
bool has_written_volatile_copy(bool is_exec) {
  if (!has_volatile_copy() || child.pid != process::program_pid() || self.bypass) return false;
  bool has_written = false;
  process::in_runtime([&] { has_written = has_written_copy(is_exec); });
  return has_written;
}

void settle_barred_child(bool is_exec) {
  if (heir != Heir::kBarred || !has_written_volatile_copy(is_exec)) return;
  process::in_runtime(tell_why_not_owner);
  child.has_lost_regions = has_ended_regions();
}

void forfeit_volatile_copy() {
  if (child.has_told || !has_written_volatile_copy(false)) return;
  process::in_runtime([] { tell_of_loss(heir == Heir::kBarred ? child.refusal.view() : kEndedBySignal); });
}

[[noreturn]] void refuse_durable_region() {
  os::fatal("process ", child.pid,
            ", a forked child, has ended a region that must be durable, but has only a copy of ",
            owner.store.path, ": ", why_not_owner(),
            ". The child ends here, and what it has written is not kept");
}

// Whether open regions keep finished work from the stand-in's log for that long.
bool is_held_up(Duration patience) {
  return page_policy->is_behind() && page_policy->log_finished_work(patience) == -EBUSY;
}

void try_to_take_over() {
  const process::WorldStop stop(process::Caller::kBackgroundThread, 100ms);
  if (!stop.complete() || heir != Heir::kWaiting) return;
  if (has_confined_threads()) return refuse("it has confined a thread");
  store::Error error;
  if (take_over(owner.store, error)) {
    heir = Heir::kNone;
    observers.notify(&Observer::inherited);
  } else if (error.code != EBUSY) {
    refuse(error.message.view());
  }
}

void tend_stand_in() {
  const bool has_written = has_committed(false);
  if (heir == Heir::kWaiting && (has_written || child.claimants != 0) &&
      find_holder(owner.store) == Holder::kNone)
    try_to_take_over();
  if (redo_log().error() != 0 || redo_log().size() > kLeastBacklog + 2 * used_part(store::kHeapArea).size())
    refuse("it has committed too much before its parent let go of the store");
  if (!has_written || heir == Heir::kNone) return;
  if (child.written_since == 0ns) child.written_since = os::now();
  const Duration silence = std::max(options.settings->wait, may_be_daemon() ? kSilenceOfDaemon : 1s);
  if (heir == Heir::kRefused) {
    tell_why_not_owner();
  } else if (os::now() - child.written_since > silence) {
    tell_of_loss("its parent or another program still has the store, and would have to leave it unchanged");
  }
}

// Whether the child has finished regions, and its writes are lost.
bool has_heir_lost_regions() { return heir != Heir::kNone && child.has_lost_regions; }

class ProcessEvents final : public process::Observer {
  // What the allocator has yet to do would otherwise change the store after the fork, and it takes two
  // rounds.
  void before_fork() override {
    if (!has_store() || !commit::observers.any(&commit::Observer::has_named_objects) || are_commits_held())
      return;
    end_unlocked_writes();
    end_unlocked_writes();
  }

  void copy_for_fork() override {
    owner.next_child = Heir::kNone;
    owner.forks_with_store = has_store();
    if (!has_store() || !commit::observers.any(&commit::Observer::has_named_objects)) return;
    const bool is_whole = !is_simulated() && !has_confined_threads() &&
                          std::ranges::none_of(restrictions(), &Restriction::denies_writes);
    owner.why_barred = "it was forked with restricted access, or in a crash test";
    owner.next_child = is_whole && !commit::observers.any(&commit::Observer::bars_heir, owner.why_barred)
                           ? Heir::kAsleep
                           : Heir::kBarred;
    begin_listing_segments();
    if (heir != Heir::kNone) return;
    owner.has_heirs = true;
    owner.store = address_of_open_store();
    owner.policy = page_policy;
    owner.session = os::sys(SYS_getsid, 0);
  }

  void forked() override { set_holding_back(Hold::kForHeir, heir == Heir::kAsleep); }

  void resumed() override { follow_takeover(); }

  // The thread may be anywhere in an update, so it must not publish.
  void signal_ends_program(bool is_fault) override {
    if (is_fault) return;
    forfeit_volatile_copy();
    if (!has_stand_in() || child.has_told) return;
    const bool has_uncommitted = is_held_up(kPatienceOfWorker) || !page_policy->is_region_empty();
    if (!has_committed(false) && !(has_uncommitted && is_any_write_to_be_kept(false))) return;
    refuse(kEndedBySignal);
    if (heir == Heir::kRefused) tell_why_not_owner();
  }

  int program_exited(int status) override {
    return has_heir_lost_regions() ? failing_status(status) : status;
  }
};
NV_SHARED_STATE(ProcessEvents, process_events, /*fork=*/os::kKept, /*resume=*/os::kKept);

class CommitEvents final : public Observer {
  // The child sums its copy now, since it cannot read what the program has protected.
  void forked() override {
    if (!owner.forks_with_store) return;
    const bool is_first = heir == Heir::kNone;
    owner.has_heirs = false;
    heir = std::exchange(owner.next_child, Heir::kNone);
    if (heir == Heir::kNone) return;
    start_child(is_first ? 1 : child.generation + 1);
    if (heir == Heir::kBarred) child.refusal.add(owner.why_barred);
    inherit_memory(is_first || heir == Heir::kBarred);
  }

  void leaving(bool is_exec) override {
    settle_barred_child(is_exec);
    if (!has_stand_in()) return;
    end_unlocked_writes();
    if (!is_held_up(1s) && !has_committed(is_exec)) {
      // An exec may fail, and the program then goes on.
      if (!is_exec) refuse("it is exiting");
      return;
    }
    const Duration wait = child.has_waited ? 0ns : options.settings->wait;
    if (await_takeover(may_be_daemon() ? wait : std::min(wait, kPatienceOfWorker))) return;
    refuse(kStillInUse);
    tell_why_not_owner();
    child.has_lost_regions = has_ended_regions();
  }

  bool tend(config::Counters& /*counters*/) override {
    if (has_stand_in()) tend_stand_in();
    return false;
  }
};
NV_SHARED_STATE(CommitEvents, commit_events, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void watch_for_heirs() {
  process::observers.add(process_events);
  observers.add(commit_events);
}

void wake_sleeping_heir() {
  const int saved_errno = errno;
  // No handler may run while persistent memory is in neither place.
  const process::RuntimeScope scope;
  process::stop_watching_fatal_signals();
  heir = Heir::kWaiting;
  set_holding_back(Hold::kForHeir, false);
  child.pid = static_cast<pid_t>(os::sys(SYS_getpid));
  child.wrote_asleep = has_changed_since_fork();
  options.policy = owner.policy;
  move_segment_copies_aside();
  process::wake();
  process::in_runtime(attach_stand_in);
  errno = saved_errno;
}

bool may_leave_heir() { return heir != Heir::kNone || (has_store() && options.has_names); }

bool claim_store() {
  wake_heir();
  if (heir != Heir::kWaiting) return heir == Heir::kNone;
  const bool owns = await_takeover(child.has_waited ? 0ns : options.settings->wait);
  child.has_waited = true;
  return owns;
}

void claim_store_as_daemon(int parent) {
  if (heir == Heir::kNone) return;
  while (heir != Heir::kBarred && os::sys(SYS_getppid) == parent) os::sleep_for(1ms);
  if (!claim_store()) tell_why_not_owner();
}

void claim_store_if_written() {
  if (!has_stand_in()) return;
  bool has_written = false;
  process::in_runtime([&] { has_written = has_committed(false); });
  if (has_written && !claim_store()) process::in_runtime(refuse_durable_region);
}

bool wake_heir_if_written() {
  if (!has_written_volatile_copy(false)) return false;
  if (heir == Heir::kBarred) process::in_runtime(refuse_durable_region);
  wake_heir();
  process::in_runtime(end_unlocked_writes);
  return true;
}

void note_fork_of_heir() {
  if (!has_volatile_copy()) return;
  if (child.pid != os::sys(SYS_getpid)) {
    const os::Text refusal = child.refusal;
    start_child(child.generation + 1);
    child.refusal = refusal;
    note_memory_at_fork();
  }
  child.regions_at_fork = count_regions();
  watch_unlocks();
  process::watch_fatal_signals(forfeit_volatile_copy);
  if (has_own_session()) wake_heir();
}

// A daemon may write with no call that could wake it later.
void note_new_session() {
  if (child.pid == os::sys(SYS_getpid)) wake_heir();
}

void prepare_heir_to_leave(bool is_exec) {
  if (heir == Heir::kAsleep && has_written_volatile_copy(is_exec)) return wake_heir();
  if (process::awake) return;
  settle_barred_child(is_exec);
  if (is_exec || !has_heir_lost_regions() || child.pid != process::program_pid()) return;
  // Only the gate can change the status.
  process::stop_watching_fatal_signals();
  process::wake();
}

bool is_forking_heir() { return owner.next_child == Heir::kAsleep; }

bool has_forked_heir() { return owner.has_heirs; }

}  // namespace nv::commit

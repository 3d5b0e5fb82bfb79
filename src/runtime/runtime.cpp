#include "runtime/runtime.h"

#include <unistd.h>

#include "commit/regions/regions.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "commit/succession/heir.h"
#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/names.h"
#include "heap/validator.h"
#include "process/long_lock.h"
#include "process/memory/calls/overcommit.h"
#include "process/process.h"
#include "process/signals/last_words.h"
#include "runtime/child_handlers.h"
#include "runtime/damage.h"
#include "runtime/feature.h"
#include "runtime/fresh_start.h"
#include "runtime/own_options.h"
#include "runtime/persistence_choice.h"
#include "runtime/program.h"
#include "runtime/real_functions.h"
#include "runtime/setting_checks.h"
#include "runtime/statistics.h"
#include "runtime/store_choice.h"
#include "runtime/thread_calls.h"
#include "runtime/unknown_mode.h"
#include "store/checksum.h"

extern "C" [[gnu::weak]] const int nvthreads_starts_afresh;

namespace nv::runtime {

NV_SHARED_STATE(State, state, /*fork=*/&State::leave_parents_store, /*resume=*/os::kKept);
NV_SHARED_STATE(os::Observers<ThreadCallObserver>, thread_call_observers, /*fork=*/os::kKept,
                /*resume=*/os::kKept);

namespace {

using config::Persist;

constexpr Plan& plan = state.plan;
constexpr config::Settings& settings = plan.settings;

// The runtime's hidden names count too, since they stand for segments.
uint64_t digest_names() {
  uint64_t digest = 0;
  heap::for_each_name(commit::has_store(), [&](const heap::NameRecord& record, std::string_view) {
    digest += store::checksum(std::as_bytes(std::span(&record, 1))) +
              commit::digest_of(ByteRange::sized(record.object, record.size));
    return false;
  });
  return digest;
}

class CommitEvents final : public commit::Observer {
  void program_exited() override {
    if (commit::heir != commit::Heir::kNone) return;
    write_statistics();
  }
  bool has_named_objects() override { return plan.reaches_names(); }
  uint64_t digest_of_names() override { return digest_names(); }
  void inherited() override {
    state.is_detached = false;
    renew_owners_notes();
  }
  void explain(const char* store, store::Error& error) override { name_damaged_objects(store, error); }
};
NV_SHARED_STATE(CommitEvents, commit_events, /*fork=*/os::kKept, /*resume=*/os::kKept);

void read_settings() {
  os::Text reason;
  const char* own = find_own_options();
  if (own != nullptr && !config::apply_program_options(own, settings, reason)) os::fatal(reason);
  if (!config::apply_environment(environ, settings, reason)) os::fatal(reason);
  reclaim_store(settings);
  for (Feature* feature : features()) feature->amend_settings(settings);
}

store::User user_of(const os::Text& path) {
  return describe_user(plan, plan.has_names() && &nvthreads_starts_afresh != nullptr, path);
}

// The heap is in use already, so it can only go into an empty store. One that holds nothing but an earlier
// heap can be emptied, since nothing can reach that.
bool open_for_heap(store::Error& error) {
  os::Text path = settings.store;
  if (path.empty() && !settings.replica.empty())
    return error.set(EINVAL, "NVTHREADS_REPLICA needs NVTHREADS_STORE: a temporary store has no replica");
  const bool temporary = path.empty() || is_held_by_ancestor(path);
  if (temporary) path = place_temporary_store();
  if (!commit::open_store(path.c_str(), temporary, user_of(path), error)) return false;
  if (commit::stored_sizes()[store::kNameArea] != 0) {
    return error.set(EEXIST, "the store ", path,
                     " holds another program's named objects; give this one a store of its own");
  }
  return (temporary || commit::discard_store(error)) && commit::attach_store(error);
}

bool open_for_names(const char* asked, store::Error& error) {
  // A crash test must not touch the store that the program has in mind.
  const os::Text path = asked != nullptr && !commit::is_simulated() ? os::Text::of(asked) : settings.store;
  if (plan.open_store != nullptr) return plan.open_store(path.c_str(), error);
  for (Feature* feature : features()) {
    if (!feature->before_opening(path.c_str(), error)) return false;
  }
  if (!commit::open_store(path.c_str(), false, user_of(path), error)) return false;
  const store::AreaSizes sizes = commit::stored_sizes();
  if (!commit::attach_store(error)) return false;
  state.store_had_crashed = commit::store_crashed();
  learn_owners();
  heap::recover(sizes);
  for (Feature* feature : features()) feature->store_recovered();
  free_last_runs_blocks();
  for (Feature* feature : features()) feature->store_opened();
  if (!plan.needs_store) guard_unknown_mode();
  return true;
}

bool open_once(const char* path, store::Error& error) {
  const process::LongLocked locked(state.open_lock);
  const bool was_ready = state.store_is_ready;
  const bool opened = was_ready || (plan.has_names() ? open_for_names(path, error) : open_for_heap(error));
  if (!opened) commit::abandon_store();
  if (opened && !was_ready && !commit::only_reads()) mark_as_owner(settings);
  state.store_is_ready = opened;
  return opened;
}

// Zeroing all that is freed would slow down a heap that no later run can read.
void start_checks() {
  heap::guards.least_slack = heap::kTrailerSize;
  heap::guards.zeroes_freed =
      plan.has_names() && commit::plans_store() && !commit::planned_policy().logs_releases;
  heap::start_validator();
}

// Such a store goes with the program, so a program that lacks the means for it loses nothing without it.
bool would_store_be_temporary() {
  return !plan.has_names() && plan.persist() == Persist::kHeap && settings.replica.empty() &&
         (settings.store.empty() || is_held_by_ancestor(settings.store));
}

bool first_thread_opens_store() { return state.heap_persists && !plan.has_names() && commit::plans_store(); }

// A program may read its input for long before it starts a thread. But a wrapper must leave the store and
// the statistics to the program that it starts.
bool commits_from_start() {
  return settings.interval && settings.was_given("persist") && first_thread_opens_store() &&
         !may_start_programs();
}

void make_plan() {
  plan.program = examine_program();
  for (Feature* feature : features()) feature->add_to_plan(plan);
  if (plan.program.has_sanitizer && commit::substitute == nullptr)
    os::fatal("this program has a sanitizer runtime, which is not supported: build it without -fsanitize");
  if (plan.program.has_other_allocator)
    plan.why_nothing_persists = "nothing persists in a program that has its own malloc and no names";
  if (plan.persist() == Persist::kHeap && plan.program.has_other_allocator)
    os::fatal(
        "NVTHREADS_PERSIST=heap cannot work, because the program uses another malloc than the C library's");
  check_settings(plan);
  for (Feature* feature : features()) feature->refuse_conflicts(plan);
  settings.persist = plan.persist();
  complete_paths(settings, plan.has_names());
}

void configure_core() {
  if (plan.reaches_names()) run_in_children(commit::note_fork_of_heir);
  state.unlock_wakes = !plan.has_names() && plan.persist() == Persist::kHeap && !settings.store.empty();
  if (state.unlock_wakes) commit::watch_next_unlock();
  plan_statistics(plan);
  process::note_syscall_function(real_function("syscall"));
  settings.patch &= !plan.needs_traps;
  commit::observers.add(commit_events);
  commit::sourcing.why_read_only = plan.why_read_only;
  commit::configure({&settings, choose_policy(plan), plan.has_names()});
  if (would_store_be_temporary() && commit::has_limited_addresses()) commit::do_without_store();
  heap::start(plan.has_names() ? 16 * kMiB : 256 * kMiB);
  heap::guards.leaves_no_remains = plan.persist() != Persist::kNone && !settings.store.empty();
  if (settings.checks || plan.needs_checks) start_checks();
}

[[gnu::constructor]] void construct() {
  redirect_remaining_functions();
  start();
}

[[gnu::destructor]] void destruct() {
  commit::prepare_heir_to_leave(false);
  if (!process::awake && commit::substitute == nullptr) write_statistics();
}

}  // namespace

void start() {
  // Each allocation comes here, so threads must not write the flag's cache line.
  if (state.has_started) return;
  state.has_started = true;
  const int saved_errno = errno;
  read_settings();
  make_plan();
  configure_core();
  for (Feature* feature : features()) feature->start(plan);
  // What malloc returns must lie beside what the store holds.
  if (plan.has_names() && plan.persist() == Persist::kHeap) need_store();
  state.heap_persists = plan.persist() == Persist::kHeap;
  for (Feature* feature : features()) feature->run(plan);
  // Memory moves when the runtime wakes, which must therefore be before any is pinned.
  if ((plan.program.pins_memory || commits_from_start()) && has_means_for_threads()) need_threads();
  errno = saved_errno;
}

void State::leave_parents_store() {
  open_lock.reset();
  unlock_wakes = false;
  if (!store_is_ready) return;
  if (plan.has_names()) return void(is_detached = true);
  store_is_ready = false;
  disown(plan.settings);
}

bool open_store(const char* path, store::Error& error) {
  start();
  if (plan.persist() == Persist::kNone || state.is_detached) return true;
  if (state.store_is_ready) {
    return path == nullptr || commit::is_open_store(path) || commit::is_simulated() ||
           error.set(EALREADY, "another store than ", path, " is open");
  }
  const int saved_errno = errno;
  bool opened = false;
  // No handler may run between the two, while the heap is in neither place.
  const process::RuntimeScope scope;
  process::wake();
  process::in_runtime([&] { opened = open_once(path, error); });
  errno = saved_errno;
  return opened;
}

void need_store() {
  if (state.store_is_ready && plan.has_names()) return;
  start();
  if (!plan.has_names() && plan.persist() != Persist::kNone) {
    os::fatal(
        "this program reaches the API in a way that cannot be seen at its start: set "
        "NVTHREADS_PERSIST=named");
  }
  if (store::Error error; !open_store(nullptr, error)) os::fatal(error.message);
}

void run_now_and_in_children(void (*work)()) {
  run_in_children(work);
  work();
}

bool has_means_for_threads() {
  if (process::awake) return true;
  start();
  if (commit::substitute != nullptr) return true;
  // Commits take memory that the kernel may have promised to the program.
  if (would_store_be_temporary() && settings.pages == config::Pages::kAuto && process::is_overcommit_strict())
    commit::do_without_store();
  const char* shortage =
      first_thread_opens_store() ? process::find_shortage(commit::needs_of_store()) : nullptr;
  if (first_thread_opens_store() && shortage == nullptr) return true;
  if (process::find_shortage({}) != nullptr) return false;
  if (shortage == nullptr) return true;
  if (!would_store_be_temporary()) {
    os::warn("cannot start a thread: opening the store ", settings.store, " takes more ", shortage);
    return false;
  }
  commit::do_without_store();
  return true;
}

void need_threads() {
  commit::wake_heir();
  if (process::awake) return;
  process::stop_watching_fatal_signals();
  start();
  if (std::exchange(state.unlock_wakes, false)) process::self.interest = 0;
  if (first_thread_opens_store()) {
    if (store::Error error; !open_store(nullptr, error)) os::fatal(error.message);
  }
  process::wake();
}

bool may_open_store() { return plan.has_names(); }

bool sees_malloc() {
  start();
  return !plan.program.has_other_allocator;
}

bool is_detached() { return state.is_detached; }

bool own_store() { return !state.is_detached || (commit::claim_store() && !state.is_detached); }

bool may_change_objects() {
  commit::wake_heir();
  return commit::heir == commit::Heir::kWaiting || !state.is_detached;
}

bool store_had_crashed() { return state.store_had_crashed; }

}  // namespace nv::runtime

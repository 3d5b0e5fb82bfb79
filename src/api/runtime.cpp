#include "api/runtime.h"

#include <unistd.h>

#include "api/child_handlers.h"
#include "api/damage.h"
#include "api/fresh_start.h"
#include "api/job.h"
#include "api/mapped_files.h"
#include "api/own_options.h"
#include "api/persistence_choice.h"
#include "api/program.h"
#include "api/real_functions.h"
#include "api/setting_checks.h"
#include "api/space_domains.h"
#include "api/statistics.h"
#include "api/store_choice.h"
#include "api/unknown_mode.h"
#include "commit/program_memory.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/succession/heir.h"
#include "features/checked/checked.h"
#include "features/files/daemon.h"
#include "features/files/files.h"
#include "features/files/managed_files.h"
#include "features/resume/resume.h"
#include "features/spaces/spaces.h"
#include "features/views/persistent.h"
#include "features/views/views.h"
#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/names.h"
#include "heap/validator.h"
#include "os/futex.h"
#include "process/gate/libraries.h"
#include "process/long_lock.h"
#include "process/memory/calls/overcommit.h"
#include "process/process.h"
#include "process/signals/last_words.h"
#include "store/checksum.h"

extern "C" [[gnu::weak]] const int nvthreads_starts_afresh;

namespace nv::api {

constinit bool heap_persists = false;
constinit bool unlock_wakes = false;

namespace {

using commit::Policy;
using config::Persist;

constinit config::Settings settings;
constinit bool started = false;
constinit bool uses_api = false;
// It uses the API for more than the files that the library maps for it.
constinit bool reaches_names = false;
constinit bool was_told_what_persists = false;
constinit bool has_other_allocator = false;
constinit bool imports_spaces = false;
constinit bool detached = false;
constinit bool crashed = false;
constinit os::Lock open_lock;
constinit std::atomic<bool> store_is_ready{false};
constinit std::atomic<bool> spaces_are_ready{false};

// The runtime's hidden names count too, since they stand for spaces and pools.
uint64_t digest_names() {
  uint64_t digest = 0;
  heap::for_each_name(commit::policy != Policy::kNone, [&](const heap::NameRecord& record, std::string_view) {
    digest += store::checksum(std::as_bytes(std::span(&record, 1))) +
              commit::digest_of(ByteRange::sized(record.object, record.size));
    return false;
  });
  return digest;
}

class Client final : public commit::Client {
  void thread_started() override { heap::thread_started(), checked::thread_started(); }
  bool thread_exiting() override { return checked::thread_exiting() || heap::thread_exiting(); }
  void settled() override { heap::settled(); }
  void program_exited() override {
    if (commit::heir != commit::Heir::kNone) return;
    write_statistics();
    files::program_exited();
  }
  bool has_named_objects() override { return reaches_names || files::are_files_set_down(); }
  bool lends_files() override { return files::holds_any(); }
  uint64_t digest_of_names() override { return digest_names(); }
  void inherited() override {
    detached = false;
    renew_owners_notes();
  }
  bool describe(Address address, os::Text& text) override { return heap::describe_place(address, text); }
  void explain(const char* store, store::Error& error) override { name_damaged_objects(store, error); }
  void forked() override {
    heap::forked();
    checked::forked();
    files::forked();
    open_lock.reset();
    unlock_wakes = false;
    if (!store_is_ready) return;
    if (uses_api) return void(detached = true);
    store_is_ready = false;
    disown(settings);
  }
};
constinit Client client;

void read_settings() {
  os::Text reason;
  const char* own = find_own_options();
  if (own != nullptr && !config::apply_program_options(own, settings, reason)) os::fatal(reason);
  if (!config::apply_environment(environ, settings, reason)) os::fatal(reason);
  reclaim_store(settings);
  resume::reclaim(settings);
}

store::User user_of(const os::Text& path) {
  return describe_user(settings, was_told_what_persists, uses_api && &nvthreads_starts_afresh != nullptr,
                       path);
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
  if (!files::recover(path.c_str(), error) || !commit::open_store(path.c_str(), false, user_of(path), error))
    return false;
  const store::AreaSizes sizes = commit::stored_sizes();
  if (!commit::attach_store(error)) return false;
  crashed = commit::store_crashed();
  learn_owners();
  heap::recover(sizes);
  files::clear_up();
  if (checked::started) checked::adopt_stored_heap();
  free_last_runs_blocks();
  if (views::started) views::adopt_stored_domains();
  if (settings.files.empty()) guard_unknown_mode();
  return true;
}

void start_spaces_once() {
  const process::LongLocked locked(open_lock);
  if (spaces_are_ready) return;
  if (store::Error error; !spaces::start(settings.identity.view(), error)) os::fatal(error.message);
  if (views::started) adopt_domains_in_spaces();
  spaces_are_ready = true;
}

bool open_once(const char* path, store::Error& error) {
  const process::LongLocked locked(open_lock);
  const bool was_ready = store_is_ready;
  const bool opened = was_ready || (uses_api ? open_for_names(path, error) : open_for_heap(error));
  if (!opened) commit::abandon_store();
  if (opened && !was_ready) mark_as_owner(settings);
  store_is_ready = opened;
  return opened;
}

// Zeroing all that is freed would slow down a heap that no later run can read.
void start_checks() {
  heap::least_slack = heap::kTrailerSize;
  heap::zeroes_freed = uses_api && commit::planned_policy() == Policy::kShared;
  heap::start_validator();
}

// Only a runtime that is awake sees faults and system calls. An audit must miss none, and a forked child that
// is still confined should be told why it dies.
void keep_views_watched() {
  run_now_and_in_children([] {
    if (settings.views == config::Views::kAudit || views::own_view != views::kMainView) need_threads();
  });
}

// Such a store goes with the program, so a program that lacks the means for it loses nothing without it.
bool would_store_be_temporary() {
  return !uses_api && settings.persist == Persist::kHeap && settings.replica.empty() &&
         (settings.store.empty() || is_held_by_ancestor(settings.store));
}

bool first_thread_opens_store() {
  return heap_persists && !uses_api && commit::planned_policy() != Policy::kNone;
}

[[gnu::constructor]] void construct() {
  redirect_remaining_functions();
  start();
}

[[gnu::destructor]] void destruct() {
  commit::prepare_heir_to_leave(false);
  if (!process::awake) write_statistics();
}

}  // namespace

void start() {
  if (std::exchange(started, true)) return;
  const int saved_errno = errno;
  read_settings();
  const Program program = examine_program();
  check_settings(settings, program);
  plan_job(settings, program);
  has_other_allocator = program.has_other_allocator;
  imports_spaces = program.uses_spaces;
  // An audit must see the buffers of every system call.
  settings.patch &= settings.views != config::Views::kAudit;
  was_told_what_persists = settings.persist.has_value();
  settings.persist = choose_what_persists(settings, program);
  if (!settings.files.empty()) plan_mapped_files(settings, program);
  uses_api = program.uses_api || settings.persist == Persist::kNamed;
  reaches_names = program.uses_api || (uses_api && settings.files.empty());
  if (reaches_names) run_in_children(commit::note_fork_of_heir);
  unlock_wakes = !uses_api && settings.persist == Persist::kHeap && !settings.store.empty();
  if (unlock_wakes) commit::watch_next_unlock();
  complete_paths(settings, uses_api);
  plan_statistics(settings);
  process::note_syscall_function(real_function("syscall"));
  commit::configure(client, {&settings, choose_policy(settings, program), uses_api, false});
  if (would_store_be_temporary() && commit::is_heap_cramped()) commit::do_without_store();
  heap::set_retention(uses_api ? 16 * kMiB : 256 * kMiB);
  heap::leaves_no_remains = settings.persist != Persist::kNone && !settings.store.empty();
  if (settings.checks || program.is_checked) start_checks();
  if (program.is_checked) checked::start(settings, settings.persist == Persist::kNamed);
  if (program.uses_views || settings.views != config::Views::kOff) views::start(settings);
  // What malloc returns must lie beside what the store holds.
  if (uses_api && settings.persist == Persist::kHeap) need_store();
  heap_persists = settings.persist == Persist::kHeap;
  if (settings.views != config::Views::kOff) keep_views_watched();
  if (settings.resume) resume::start(settings);
  if (!settings.files.empty()) watch_mapped_files();
  // Memory moves when the runtime wakes, which must therefore be before any is pinned.
  if (program.pins_memory && has_means_for_threads()) need_threads();
  errno = saved_errno;
}

bool open_store(const char* path, store::Error& error) {
  start();
  if (settings.persist == Persist::kNone || detached) return true;
  if (store_is_ready) {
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
  if (store_is_ready && uses_api) return;
  start();
  if (!uses_api && settings.persist != Persist::kNone) {
    os::fatal(
        "this program reaches the API in a way that cannot be seen at its start: set "
        "NVTHREADS_PERSIST=named");
  }
  if (store::Error error; !open_store(nullptr, error)) os::fatal(error.message);
}

void recover_files() {
  const process::RuntimeScope scope;
  const process::LongLocked locked(open_lock);
  if (store::Error error; !store_is_ready && !files::recover(settings.store.c_str(), error))
    os::fatal(error.message);
}

void run_now_and_in_children(void (*work)()) {
  run_in_children(work);
  work();
}

bool has_means_for_threads() {
  if (process::awake) return true;
  start();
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
  if (std::exchange(unlock_wakes, false)) process::self.interest = 0;
  if (first_thread_opens_store()) {
    if (store::Error error; !open_store(nullptr, error)) os::fatal(error.message);
  }
  process::wake();
}

void need_views() {
  if (views::started && process::awake) return;
  start();
  if (!views::started) {
    views::start(settings);
    if (store_is_ready && uses_api) process::in_runtime(views::adopt_stored_domains);
    if (spaces_are_ready) process::in_runtime(adopt_domains_in_spaces);
  }
  // Only the gate can keep domains from a forked child.
  need_threads();
}

long need_spaces() {
  if (!own_store() || spaces::is_forked() || commit::is_sealed()) return -EPERM;
  if (spaces_are_ready) return 0;
  need_store();
  need_threads();
  process::in_runtime(start_spaces_once);
  return 0;
}

bool uses_spaces() { return start(), imports_spaces; }

bool may_open_store() { return uses_api; }

bool sees_malloc() { return start(), !has_other_allocator; }

bool is_detached() { return detached; }

bool own_store() { return !detached || (commit::claim_store() && !detached); }

bool may_change_objects() {
  commit::wake_heir();
  return commit::heir == commit::Heir::kWaiting || !detached;
}

bool store_had_crashed() { return crashed; }

}  // namespace nv::api

#include "features/ordinary/commits.h"

#include <sys/single_threaded.h>

#include "commit/disk_space.h"
#include "commit/flusher.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/working_copy.h"
#include "features/ordinary/copy.h"
#include "features/ordinary/endings.h"
#include "features/ordinary/regions.h"
#include "features/ordinary/tools/tool.h"
#include "snapshot/page_logger.h"

namespace nv::ordinary {

NV_SHARED_STATE(os::Lock, commit_lock, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using commit::redo_log;
using commit::the_store;

struct Commits {
  snapshot::PageLogger logger;
  store::RegionId last_region = 0;
  std::atomic<Duration> durable_as_of{};
  ByteRange stack;
  bool has_warned = false;
};
NV_SHARED_STATE(Commits, commits, /*fork=*/os::kKept, /*resume=*/os::kKept);

void log_group(const Group& group, Group::Pages pages) {
  accept(group);
  if (group.sums.are_zero()) {
    commit::unreserve_image(group.first, Group::kPages);
    return commits.logger.add_discard(group.first, Group::kPages);
  }
  for (store::PageIndex page = 0; page < Group::kPages; ++page) {
    if (!group.sums.contains(page)) continue;
    commit::reserve_image(group.first + page);
    commits.logger.add_page(group.first + page, pages[page]);
  }
}

bool log_in_place(const Group& group) {
  validate(group);
  log_group(group, group.in_memory());
  return true;
}

// Otherwise the runtime watches such a store for pointers to volatile memory, by a table that it lacks while
// it sleeps.
bool check_mode(store::Error& error) {
  return the_store->directory().superblock().is_empty() ||
         commit::admission().usage.persists != store::Persists::kUnknown ||
         error.set(EEXIST, "the store ", commit::store_path(),
                   " is too old to tell how it was made, which ordinary threads cannot check. ",
                   "Run it once with NVTHREADS_PERSIST=named, unless it was made with heap");
}

// There is no flusher to do this. A backup that is reading the store gets some time.
void maintain_store() {
  const size_t limit = the_store->is_pinned() ? commit::log_limit + kGiB : commit::log_limit;
  if (store::Error error; redo_log().size() >= limit && !the_store->truncate(error)) {
    commit::explained(error);
    commit::fail_store(error);
  }
  while (the_store->needs_tending() && the_store->tend()) {
  }
}

// Needs the turn. It ends that as soon as it can, unless it `keeps_turn`.
long log_changes(bool keeps_turn, os::Text& cause) {
  commits.logger.begin(redo_log(), commits.last_region + 1, commit::emulate_latency);
  ProcessCopy copy;
  const bool is_alone = __libc_single_threaded != 0;
  const long result = is_alone ? 0 : copy.make();
  if (is_alone) for_each_change(log_in_place);
  if (!keeps_turn) end_turn();
  if (result != 0) {
    cause.add("the process that reads a commit cannot be started: ", os::Errno{result});
    return result;
  }
  if (!is_alone) copy.receive(log_group);
  if (commits.logger.is_empty()) return 0;
  commits.logger.end();
  ++commits.last_region;
  process::count(config::Counter::kCommits);
  process::count(config::Counter::kLogPages, commits.logger.tally().pages);
  process::count(config::Counter::kLogBytes, commits.logger.tally().bytes);
  return 0;
}

// Needs the turn, as the last does. Whose the changes are cannot be told, so an open region matters if there
// are any.
long give_up(bool keeps_turn, os::Text& cause) {
  const bool is_unchanged = for_each_change([](const Group&) { return false; });
  if (!is_unchanged)
    describe_open_region(cause.add("ordinary threads commit nothing while a region is open, and "));
  if (!keeps_turn) end_turn();
  return is_unchanged ? 0 : -EBUSY;
}

}  // namespace

long commit_memory(bool keeps_turn, os::Text& cause) {
  const bool is_hopeless = threads.in_region();
  if (is_hopeless) begin_turn();
  const bool is_between_regions = !is_hopeless && begin_turn_between_regions();
  const Duration instant = os::now();
  make_room_for_sums();
  const long result = is_between_regions ? log_changes(keeps_turn, cause) : give_up(keeps_turn, cause);
  if (result != 0) return result;
  if (const long failure = redo_log().sync(); failure != 0) {
    commit::report_log_failure();
    cause.add("the store has failed: ", os::Errno{failure});
    return failure;
  }
  commits.durable_as_of = instant;
  maintain_store();
  return 0;
}

void run_on_own_stack(void (*run)(void*), void* work) {
  const Unwatched unwatched(nullptr);
  arch::nv_call_on_stack(run, work, commits.stack.end);
}

void forget_commit() {
  commit_lock.reset();
  commits.logger = {};
}

bool OrdinaryThreads::attach_store(store::Error& error) {
  if (commits.stack.empty()) {
    const long stack = process::map_shared(0, process::kRuntimeStackSize);
    if (os::failed(stack)) return error.set(stack, "there is no memory for a stack: ", os::Errno{stack});
    commits.stack = ByteRange::sized(stack, process::kRuntimeStackSize);
    tool->add_stack(commits.stack);
  }
  // The log is written through its descriptor, and never mapped.
  if (!check_mode(error) || !tool->admits(commit::stored_sizes(), error) || !load_pages(error) ||
      !the_store->start(commit::log_mapping(), false, error)) {
    unload_pages();
    return false;
  }
  commit::log_limit = commit::choose_log_limit();
  commit::proxied = commit::space;
  commits.durable_as_of = os::now();
  note_ownership();
  return true;
}

// Nothing tells whether there are writes to lose, so the lag is the age of the last commit.
commit::Health OrdinaryThreads::health() {
  const Duration now = os::now();
  const Hold oldest = oldest_hold() != nullptr ? *oldest_hold() : Hold{nullptr, 0, 0, now};
  return {now - commits.durable_as_of.load(),
          now - oldest.since,
          oldest.thread,
          commit::is_programs_lock(oldest.lock) ? oldest.lock : nullptr,
          redo_log().size(),
          the_store->directory().free_space(),
          static_cast<int>(-redo_log().error())};
}

long OrdinaryThreads::sync_thread() {
  if (in_region()) return -EDEADLK;
  if (const long refusal = check_ownership(); refusal != 0) return refusal == -ENOENT ? 0 : refusal;
  const SignalsHeld held;
  const os::Locked locked(commit_lock);
  long result = 0;
  on_own_stack([&] {
    os::Text cause;
    result = commit_memory(false, cause);
    if (result != 0 && redo_log().error() == 0 && !std::exchange(commits.has_warned, true))
      os::warn("nvsync() has failed: ", cause);
  });
  return result;
}

}  // namespace nv::ordinary

// What this layer does as the program faults, starts threads, forks and exits.
#include <sys/mman.h>

#include "commit/channels/channels.h"
#include "commit/files/file_keeping.h"
#include "commit/files/loans.h"
#include "commit/files/unlocked_files.h"
#include "commit/flusher.h"
#include "commit/program_memory.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/endings.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_access.h"
#include "commit/succession/heir.h"
#include "commit/succession/takeover.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

NV_PER_THREAD std::array<std::byte*, store::kAddressedAreas> fork_copies{};
NV_PER_THREAD bool had_store = false;

void install_fork_copies() {
  unmap_working_copy();
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = used_part(area);
    if (!used.empty()) install_fork_copy(fork_copies[area], used);
  }
}

bool serve_borrowed(Address address, Access access) {
  return access == Access::kWrite ? open_borrowed(address) : show_borrowed(address);
}

class Hooks final : public process::Observer, public process::ZoneOwner {
  // The heap of a program that has been running without threads is about to be attached to a store.
  ByteRange owned_range() override { return plans_store() ? space : ByteRange{}; }
  ByteRange next_used_range(Address from) override { return commit::next_used_range(from); }
  ByteRange place_for_advice(ByteRange range) override { return commit::place_for_advice(range); }
  size_t touched_bytes() override { return commit::touched_bytes(); }

  void thread_spawning(process::ThreadIndex child) override { page_policy->thread_spawning(child); }

  void thread_started(bool reused) override {
    start_holding_locks();
    wants_region_end = owes_sync_at_end = false;
    planned_policy().thread_started(reused);
    watch_unlocks();
    if (!reused) observers.notify(&commit::Observer::thread_started);
  }

  void thread_exiting() override { end_thread(); }

  void release(const process::Call& call) override {
    is_alone_with_files() ? publish_for_borrowers() : page_policy->release_for_call(call);
  }

  void acquire(const process::Call& call, long result) override { acquire_from_channels(call, result); }

  void acquire_signal(const siginfo_t& signal) override { acquire_from_signal(signal); }

  bool fault(Address address, Access access) override {
    if (is_in_segment_zone(address)) return segment_fault(address, access);
    if (is_borrowing && os::kSegmentZone.contains(address)) return serve_borrowed(address, access);
    if (!has_store() || !space.contains(address)) return false;
    process::count(Counter::kFaults);
    const Timed timed;
    const bool had_view = has_view;
    ensure_view();
    return page_policy->fault(address, access) || !had_view;
  }

  void explain(Address address, Access access, os::Text& line) override {
    if (is_in_segment_zone(address)) return explain_segment_fault(address, access, line);
    const bool in_log = log_mapping().contains(address);
    if (has_store() && access == Access::kWrite && (in_log || address - mapped_parts < space.size()))
      line.add("denied: a stray write to ", os::Hex{address}, ", in the store's ",
               in_log ? "log" : "working copy");
  }

  // The append goes on into memory that leads nowhere.
  bool bus_error(Address address) override {
    if (!has_store() || !log_mapping().contains(address)) return false;
    if (!redo_log().lose_mapping(address))
      redo_log().fail(the_store->directory().free_space() < store::kLogSegmentSize ? -ENOSPC : -EIO);
    return !os::failed(os::sys(SYS_mmap, align_down(address, kPageSize), kPageSize, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  }

  void begin_buffers() override {
    limit_splits();
    page_policy->begin_buffers();
  }

  void open_buffer(ByteRange range, Access access) override {
    if (is_borrowing && os::kSegmentZone.contains(range.begin)) serve_borrowed(range.begin, access);
    if (is_in_segment_zone(range.begin)) return open_segment_buffer(range, access);
    if (!has_store() || !space.contains(range.begin)) return;
    range = (range & used_part(store::area_of(range.begin))).whole_pages();
    if (range.empty()) return;
    const Timed timed;
    ensure_view();
    make_readable(range);
    if (access == Access::kWrite) page_policy->open_buffer(range);
  }

  void open_everything() override {
    if (!has_store()) return;
    ensure_view();
    page_policy->open_everything();
  }

  void give_up_protection(ByteRange range, const char* use) override { allow_raw_use(range, use); }

  void futex_used(Address word) override {
    if (is_proxy_in_file(word)) return;
    page_policy->check_futex(word);
    open_buffer({word, word + sizeof(uint32_t)}, Access::kWrite);
  }

  void before_sleep() override {
    if (held->credit_count != 0 && what_release_does() == Then::kEnds && has_releases())
      page_policy->release(kNoKey, Then::kEnds);
  }

  void wake_background_thread() override { wake_flusher(); }

  void resumed() override {
    follow_takeover();
    page_policy->resumed();
    watch_unlocks();
  }

  void follow() override {
    if (is_last_commit_near() && self.busy == 0) before_sleep();
  }

  void before_fork() override {
    has_forked = true;
    prepare_to_lend();
    if (!has_store()) return;
    ensure_view();
    make_readable(space);
    prepare_bequest();
  }

  void copy_for_fork() override {
    make_bequest();
    for (size_t area = 0; area < store::kAddressedAreas && has_store(); ++area) {
      const ByteRange used = used_part(area);
      if (!used.empty()) fork_copies[area] = commit::copy_for_fork(used, offset_of(used.begin));
    }
    lend_file_segments();
  }

  void after_fork(bool in_child) override {
    if (in_child) return become_volatile();
    finish_lending();
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      if (std::byte* copy = std::exchange(fork_copies[area], nullptr))
        os::unmap_private(copy, used_part(area).size());
    }
  }

  static void become_volatile() {
    if (has_store()) install_fork_copies();
    fork_copies = {};
    working_file->forget();
    if (!is_forking_heir()) fold_proxies();
    move_held_locks_to_main();
    wants_region_end = owes_sync_at_end = false;
    // The child of a program with names can get no store but its parent's. Any other may get its own, and so
    // may that of one which was awake only to watch for files.
    had_store = std::exchange(page_policy, &kNoPolicy) != &kNoPolicy;
    if (options.has_names && (had_store || file_keeper == nullptr)) options.policy = &kNoPolicy;
    reset_unlocked_files();
    forget_abandoned_updates();
  }

  long before_exec(std::optional<process::WorldStop>& stop) override { return leave_by_exec(stop); }
  void exec_failed() override { stay_after_exec(); }
  void signal_ends_program(bool is_fault) override {
    if (!is_fault) forfeit_inheritance();
  }
  void program_exiting(std::optional<process::WorldStop>& stop) override { leave_by_exit(stop); }
  int program_exited(int status) override { return finish_exit(status); }
};

constinit Hooks hooks;

// An heir sums its copy of memory once that has its segments, and before the program's protections are back.
class ChildHooks final : public process::Observer {
  void after_fork(bool in_child) override {
    if (!in_child) return;
    observers.notify(&commit::Observer::forked);
    if (had_store) become_heir();
  }
};
constinit ChildHooks child_hooks;

}  // namespace

void configure(Client& observer, const Options& planned) {
  observers.add(observer);
  options = planned;
  size_space();
  watch_joined_channels();
  process::observers.add(hooks);
  add_segment_observer();
  process::observers.add(child_hooks);
  process::configure(hooks, planned.settings->patch);
}

}  // namespace nv::commit

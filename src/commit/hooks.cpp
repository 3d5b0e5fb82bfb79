// What this layer does as the program faults, starts threads, forks and exits.
#include <sys/mman.h>
#include <sys/stat.h>

#include "commit/channels/channels.h"
#include "commit/files/file_keeping.h"
#include "commit/files/loans.h"
#include "commit/files/unlocked_files.h"
#include "commit/flusher.h"
#include "commit/private/direct_ranges.h"
#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/private/undo.h"
#include "commit/program_memory.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/endings.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/segments/segment_life.h"
#include "commit/shared/group_commit.h"
#include "commit/shared/shared_pages.h"
#include "commit/shared/writers.h"
#include "commit/succession/heir.h"
#include "commit/succession/takeover.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

NV_PER_THREAD std::array<std::byte*, store::kAddressedAreas> fork_copies{};

// Asking costs about as much as comparing a few pages.
bool is_costly_and_wakes_nobody(const process::Call& call) {
  constexpr size_t kFewPages = 16;
  struct stat status {};
  const bool writes = call.number == SYS_write || call.number == SYS_writev || call.number == SYS_pwrite64;
  return writes && open_pages.all().size() > kFewPages && os::sys(SYS_fstat, call[0], &status) == 0 &&
         S_ISREG(status.st_mode);
}

void install_fork_copies() {
  unmap_working_copy();
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = used_part(area);
    if (!used.empty()) install_fork_copy(fork_copies[area], used);
  }
}

class Hooks final : public process::Observer, public process::ZoneOwner {
  // The heap of a program that has been running without threads is about to be attached to a store.
  ByteRange owned_range() override { return options.policy == Policy::kNone ? ByteRange{} : space; }
  ByteRange next_used_range(Address from) override { return commit::next_used_range(from); }
  ByteRange place_for_advice(ByteRange range) override { return commit::place_for_advice(range); }
  size_t touched_bytes() override { return commit::touched_bytes(); }

  void thread_spawning(process::ThreadIndex child) override {
    pass_window(child);
    if (!has_releases()) return;
    commit::release(key_of_thread(child), what_release_does());
    if (undo_log.is_recording()) undo_log.show_to_new_thread();
  }

  void thread_started(bool reused) override {
    start_holding_locks();
    wants_region_end = owes_sync_at_end = false;
    inherit_writes();
    if (options.policy == Policy::kPrivate) reused ? resume_private_thread() : reset_private_thread();
    watch_unlocks();
    begin_with_segments(reused);
    if (!reused) observers.notify(&commit::Observer::thread_started);
  }

  void thread_exiting() override { end_thread(); }

  // A program with names can tell when its writes commit, so for that one every such call counts.
  void release(const process::Call& call) override {
    if (is_alone_with_files()) publish_for_borrowers();
    if (policy != Policy::kPrivate || is_alone_with_files() ||
        (!options.has_names && is_costly_and_wakes_nobody(call)))
      return;
    commit::release(kNoKey, what_release_does());
    release_to_channels(call);
    if (!in_region()) finish_release();
  }

  void acquire(const process::Call& call, long result) override { acquire_from_channels(call, result); }

  void acquire_signal(const siginfo_t& signal) override { acquire_from_signal(signal); }

  bool fault(Address address, Access access) override {
    const bool in_segment = is_in_segment_zone(address);
    if (!in_segment && (policy == Policy::kNone || !space.contains(address))) return false;
    process::count(Counter::kFaults);
    const Timed timed;
    if (in_segment && access == Access::kWrite) note_opening(address);
    if (in_segment) return segment_fault(address, access);
    const bool had_view = has_view;
    ensure_view();
    if (policy == Policy::kPrivate) return private_fault(address, access) || !had_view;
    if (access == Access::kRead || !is_protecting())
      return make_readable({address, address + 1}) || !had_view;
    shared_fault(address);
    return true;
  }

  void explain(Address address, Access access, os::Text& line) override {
    if (is_in_segment_zone(address)) return segment_client->explain(address, access, line);
    const bool in_log = log_mapping().contains(address);
    if (policy != Policy::kNone && access == Access::kWrite &&
        (in_log || address - mapped_parts < space.size()))
      line.add("denied: a stray write to ", os::Hex{address}, ", in the store's ",
               in_log ? "log" : "working copy");
  }

  // The append goes on into memory that leads nowhere.
  bool bus_error(Address address) override {
    if (policy == Policy::kNone || !log_mapping().contains(address)) return false;
    if (!redo_log().lose_mapping(address))
      redo_log().fail(the_store->directory().free_space() < store::kLogSegmentSize ? -ENOSPC : -EIO);
    return !os::failed(os::sys(SYS_mmap, align_down(address, kPageSize), kPageSize, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  }

  void begin_buffers() override {
    limit_splits();
    if (policy == Policy::kPrivate) begin_private_buffers();
    if (policy == Policy::kShared) begin_shared_buffers();
  }

  void open_buffer(ByteRange range, Access access) override {
    if (access == Access::kWrite) note_opening(range.begin);
    if (is_in_segment_zone(range.begin)) return open_segment_buffer(range, access);
    if (policy == Policy::kNone || !space.contains(range.begin)) return;
    range = (range & used_part(store::area_of(range.begin))).whole_pages();
    if (range.empty()) return;
    const Timed timed;
    ensure_view();
    make_readable(range);
    policy == Policy::kPrivate ? open_private_buffer(range, access) : open_shared_buffer(range, access);
  }

  void open_everything() override {
    if (policy == Policy::kNone) return;
    ensure_view();
    if (policy == Policy::kShared) open_all_chunks();
  }

  void give_up_protection(ByteRange range, const char* use) override { allow_raw_use(range, use); }

  void futex_used(Address word) override {
    if (is_proxy_in_file(word)) return;
    if (policy == Policy::kPrivate && !is_direct({word, word + 1})) {
      os::fatal("a futex in persistent memory (at ", os::Hex{word}, ") needs NVTHREADS_PAGES=shared");
    }
    open_buffer({word, word + sizeof(uint32_t)}, Access::kWrite);
  }

  void before_sleep() override {
    if (held->credit_count != 0 && what_release_does() == Then::kEnds && has_releases())
      commit::release(kNoKey, Then::kEnds);
  }

  void wake_background_thread() override { wake_flusher(); }

  void resumed() override {
    follow_takeover();
    if (policy == Policy::kPrivate) map_direct_ranges(false);
    if (policy == Policy::kShared) resume_shared();
    watch_unlocks();
  }

  void follow() override {
    if (is_last_commit_near() && self.busy == 0) before_sleep();
    if (segment_client != nullptr) segment_client->follow();
  }

  void before_fork() override {
    has_forked = true;
    load_segments_for_fork();
    if (policy == Policy::kNone) return;
    ensure_view();
    make_readable(space);
    prepare_bequest();
  }

  void copy_for_fork() override {
    make_bequest();
    for (size_t area = 0; area < store::kAddressedAreas && policy != Policy::kNone; ++area) {
      const ByteRange used = used_part(area);
      if (!used.empty()) fork_copies[area] = commit::copy_for_fork(used, offset_of(used.begin));
    }
    copy_segments_for_fork();
  }

  void after_fork(bool in_child) override {
    finish_forking_segments(in_child);
    if (in_child) return become_volatile();
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      if (std::byte* copy = std::exchange(fork_copies[area], nullptr))
        os::unmap_private(copy, used_part(area).size());
    }
  }

  static void become_volatile() {
    if (policy != Policy::kNone) install_fork_copies();
    fork_copies = {};
    if (!is_forking_heir()) fold_proxies();
    move_held_locks_to_main();
    wants_region_end = owes_sync_at_end = false;
    // The child of a program with names can get no store but its parent's. Any other may get its own, and so
    // may that of one which was awake only to watch for files.
    const bool had_store = std::exchange(policy, Policy::kNone) != Policy::kNone;
    if (options.has_names && (had_store || file_keeper == nullptr)) options.policy = Policy::kNone;
    reset_private_pages();
    reset_shared_pages();
    reset_writers();
    reset_unlocked_files();
    reset_restrictions();
    forget_abandoned_updates();
    observers.notify(&commit::Observer::forked);
    if (had_store) become_heir();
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

}  // namespace

void allow_raw_use(ByteRange range, const char* use) {
  if (policy == Policy::kShared) {
    ensure_view();
    stop_protecting();
  } else if (policy == Policy::kPrivate && !range.empty()) {
    make_direct(range, use);
  } else if (policy == Policy::kPrivate && !options.has_names) {
    os::fatal(use, " with a persistent heap needs NVTHREADS_PAGES=shared");
  }
}

void configure(Client& observer, const Options& planned) {
  observers.add(observer);
  options = planned;
  size_space();
  watch_joined_channels();
  process::observers.add(hooks);
  process::configure(hooks, planned.settings->patch);
}

}  // namespace nv::commit

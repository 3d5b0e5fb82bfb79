// The owner's side of sharing.h.
#include <fcntl.h>

#include "commit/regions/regions.h"
#include "commit/working_copy.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/child_writes.h"
#include "features/files/sharing/children.h"
#include "features/files/sharing/control_block.h"
#include "features/files/sharing/sharing.h"
#include "features/files/unlocked_writes.h"
#include "process/observer.h"
#include "process/safepoint.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

constexpr Duration kPatienceForRegions = 20ms;

struct Lending {
  // Held to begin and end lending, and to look for what children have written. It comes before the extents'
  // lock.
  os::Lock lock;
  std::array<std::atomic<bool>, kFileSegments> is_lent;
  std::atomic<size_t> count;
  bool has_forked;
};
NV_SHARED_STATE(Lending, lending, /*fork=*/os::kReset, /*resume=*/os::kKept);

std::atomic<bool>& is_lent(SegmentId segment) { return lending.is_lent[index_of(segment)]; }

bool is_lent_page(PageIndex page) {
  const SegmentId segment =
      is_lending() && store::is_in_extent(page) ? extent_holding(page).segment.load() : 0;
  return is_file_segment(segment) && is_lent(segment);
}

bool was_written_by_borrowers(SegmentId segment) {
  return is_lent(segment) && control_block().writers_of(segment) != 0;
}

void lend(SegmentId segment, bool is_offer = false) {
  const os::Locked locked(lending.lock);
  if (is_lent(segment)) return;
  const os::Locked merging_nothing(redo_log());
  remember_logged(segment);
  is_lent(segment) = true;
  ++lending.count;
  control_block().offer_of(segment).is_open = is_offer;
}

void end_locked(SegmentId segment) {
  if (!is_lent(segment)) return;
  control_block().offer_of(segment).is_open = false;
  if (was_written_by_borrowers(segment)) page_policy->written_outside(segment);
  control_block().writers_of(segment) = 0;
  is_lent(segment) = false;
  --lending.count;
  forget_logged(segment);
}

struct Returned {
  SegmentId segment;
  uint32_t writers;  // Who have all gone.
};

// An offer stays open, and another child may be taking it up.
void take_back(Returned returned) {
  if (!control_block().offer_of(returned.segment).is_open) return end_locked(returned.segment);
  if (returned.writers != 0) page_policy->written_outside(returned.segment);
  control_block().writers_of(returned.segment) -= returned.writers;
}

// Whoever has gone before `collect` looks has written nothing that it misses.
template <class Collect>
void gather(Collect collect) {
  const os::Locked locked(lending.lock);
  os::ScopedArray<SegmentId> written;
  os::ScopedArray<Returned> returned;
  for (const FileSegment& segment : file_segments()) {
    if (!is_lent(segment.id)) continue;
    const uint32_t writers = control_block().writers_of(segment.id);
    if (!has_borrowers(segment.id)) returned.push_back({segment.id, writers});
    if (was_written_by_borrowers(segment.id)) written.push_back(segment.id);
  }
  collect(std::span<const SegmentId>(written.begin(), written.size()));
  std::ranges::for_each(returned, take_back);
}

// Each child gets an open file description of its own, whose locks last until it and its children have gone.
long open_for_borrower() {
  os::File own;
  long result = -EBADF;
  working_file->with_descriptor(
      [&](int number) { result = own.open(os::Text::of("/proc/thread-self/fd/", number).c_str(), O_RDWR); });
  if (result == 0) result = lock_byte(*working_file, F_OFD_SETLK, F_WRLCK, kLendersByte);
  for (const FileSegment& segment : file_segments()) {
    if (result == 0 && is_file_segment_taken(segment.id))
      result = lock_byte(own, F_OFD_SETLK, F_RDLCK, segment.id);
  }
  return result == 0 ? own.call(SYS_fcntl, F_DUPFD_CLOEXEC, 0) : result;
}

// The flusher cannot end loose writes. Those that are the program's still wait for a sync.
void publish_to_children() {
  page_policy->release(key_of_borrowers(),
                       page_policy->is_writing_loosely() ? Then::kEnds : what_early_release_does());
}

// Ends the regions that children may have seen and that hold no lock. Returns whether none is left.
bool accept_for_borrowers() {
  const os::Locked locked(redo_log());
  accept_unlocked_writes(store::Reach::kDescriptor);
  while (const std::optional<Dependence::Slot> loose = dependence.find_loose(key_of_borrowers()))
    end_region_in_log(*loose, store::Reach::kDescriptor);
  return !dependence.carries(key_of_borrowers());
}

// On the flusher. Short regions are awaited here, since the child's next request may meet new ones.
bool log_for_borrowers() {
  {
    const os::Locked locked(lending.lock);
    os::ScopedArray<SegmentId> written;
    for (const FileSegment& segment : file_segments()) {
      if (was_written_by_borrowers(segment.id)) written.push_back(segment.id);
    }
    log_unlogged({written.begin(), written.size()});
  }
  return open_regions.ended.wait_until(accept_for_borrowers, kPatienceForRegions);
}

void set_lender(Lender state) {
  if (is_lending()) control_block().lender = state;
}

class BorrowersWrites final : public WriteObserver {
  size_t count_outside_chunks() const override { return count_borrowers_chunks(); }

  void taking_snapshot() const override {
    if (!is_lending()) return;
    gather([](std::span<const SegmentId> written) {
      for (const SegmentId segment : written) {
        take_extents_for_data(segment, nullptr);
        page_policy->written_outside(segment);
      }
    });
  }

  bool merges(const store::Change& change) const override {
    if (!is_lent_page(change.page)) return false;
    merge_into_lent(change);
    return true;
  }

  bool is_written_outside(PageIndex page) const override {
    return is_lent_page(page) && was_written_by_borrowers(extent_holding(page).segment);
  }

  void logged(const store::Change& change) const override {
    if (is_lent_page(change.page)) merge_into_logged(change);
  }

  void refreshing() const override {
    if (is_lending()) page_policy->expect_outside_writes(is_lent_page);
  }
};
constinit const BorrowersWrites borrowers_writes;

// Forks take turns, since each stops the world.
class ForkObserver final : public process::Observer {
  void before_fork() override {
    lending.has_forked = true;
    if (is_any_file_segment_taken()) publish_to_children();
  }

  // A child counts as a writer until it says that it is watching its writes.
  void copy_for_fork() override {
    if (!is_any_file_segment_taken()) return;
    descriptor_ = is_borrowing() ? working_file->call(SYS_fcntl, F_DUPFD_CLOEXEC, 0) : open_for_borrower();
    if (os::failed(descriptor_)) return;
    for (const FileSegment& segment : file_segments()) {
      if (!is_file_segment_taken(segment.id)) continue;
      ++control_block().writers_of(segment.id);
      if (!is_borrowing()) lend(segment.id);
    }
  }

  void after_fork(bool in_child) override {
    if (!in_child) close_descriptor();
  }

  void forked() override {
    borrow_file_segments(descriptor_);
    close_descriptor();
  }

  // A child's writes would be in the page cache, if it had the file itself mapped.
  void signal_ends_program(bool is_fault) override {
    if ((is_fault || self.busy == 0) && are_parents()) part_with_borrowed();
  }

  void close_descriptor() {
    if (!os::failed(descriptor_)) os::sys(SYS_close, std::exchange(descriptor_, -EBADF));
  }

  long descriptor_ = -EBADF;  // For the child, or an error.
};
NV_SHARED_STATE(ForkObserver, fork_observer, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void watch_forks() {
  write_observers.add(borrowers_writes);
  process::observers.add(fork_observer);
}

bool is_lending() { return lending.count != 0; }

Key key_of_borrowers() { return address_of(&lending.lock); }

bool has_borrowers(SegmentId segment) { return is_lent(segment) && is_locked_by_others(segment); }

bool has_writing_borrowers(SegmentId segment) {
  return was_written_by_borrowers(segment) && has_borrowers(segment);
}

void begin_leaving_borrowers() { set_lender(Lender::kIsLeaving); }

void finish_leaving_borrowers() { set_lender(Lender::kHasLeft); }

void stay_with_borrowers() {
  if (!file_segments().empty()) control_block().lender = Lender::kStays;
}

bool lock_out_sharers() {
  if (!is_lending() && !is_borrowing()) return false;
  if (lock_byte(*working_file, F_SETLK, F_WRLCK, kTurnByte) == 0) return true;
  const process::Blocked blocked;
  return lock_byte(*working_file, F_SETLKW, F_WRLCK, kTurnByte) == 0;
}

void let_sharers_in() {
  publish_for_borrowers();
  lock_byte(*working_file, F_SETLK, F_UNLCK, kTurnByte);
}

void offer_to_earlier_children(SegmentId segment, Inode file) {
  if (!lending.has_forked || lock_byte(*working_file, F_OFD_SETLK, F_WRLCK, kLendersByte) != 0) return;
  publish_to_children();
  ControlBlock& control = control_block();
  std::ranges::copy(file_segments(), control.places.begin());
  control.place_count = file_segments().size();
  control.offer_of(segment).file = file;
  lend(segment, true);
}

void stop_lending(SegmentId segment) {
  const os::Locked locked(lending.lock);
  end_locked(segment);
}

size_t count_borrowers_chunks() {
  size_t count = 0;
  for (const FileSegment& segment : is_lending() ? file_segments() : std::span<const FileSegment>()) {
    if (was_written_by_borrowers(segment.id))
      for_each_extent(segment.id, {0, store::kLargestSegment},
                      [&](ExtentIndex /*extent*/, ByteRange /*part*/) { ++count; });
  }
  return count;
}

void log_borrowers_writes() {
  if (!is_lending()) return;
  open_protection_key();
  gather(log_unlogged);
  close_protection_key();
}

void publish_for_borrowers() {
  if (is_lending()) publish_to_children();
}

bool serve_borrowers(config::Counters& counters) {
  if (!is_lending()) return false;
  ControlBlock& control = control_block();
  if (const uint64_t request = control.requested; request > control.served) {
    control.result = page_policy->commit_on_flusher(counters, log_for_borrowers);
    control.served = request;
    control.news.notify();
  }
  return std::ranges::any_of(file_segments(), has_writing_borrowers, &FileSegment::id);
}

}  // namespace nv::files

// The owner's side of loans.h.
#include <fcntl.h>

#include "commit/files/loan_board.h"
#include "commit/files/loan_log.h"
#include "commit/files/loans.h"
#include "commit/files/unlocked_files.h"
#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/shared/group_commit.h"
#include "commit/shared/shared_pages.h"
#include "commit/working_copy.h"
#include "process/safepoint.h"
#include "store/checksum.h"

namespace nv::commit {

constinit std::atomic<size_t> loan_count{0};
constinit bool has_forked = false;
NV_PER_THREAD long lent_descriptor = -EBADF;

namespace {

// Held to begin and end loans, and to look for what children have written. It comes before the extents' lock.
constinit os::Lock loan_lock;
constinit std::array<std::atomic<bool>, store::kFileSegments> lent{};

std::atomic<bool>& is_lent(SegmentId segment) { return lent[segment - store::kFirstFileSegment]; }
bool was_written_by_borrowers(SegmentId segment) {
  return is_lent(segment) && loan_board().writers_of(segment) != 0;
}

void mark_written(SegmentId segment) {
  take_extents_for_data(segment, nullptr);
  for_each_extent(segment, {0, store::kLargestSegment}, [](ExtentIndex extent, ByteRange /*part*/) {
    mark_dirty_for_others(store::range_of_extent(extent));
  });
}

// With private pages, other threads may have pages open that children have changed.
void outdate_open_pages(SegmentId segment) {
  map_extent_parts();
  const os::Locked locked(redo_log());
  for_each_extent(segment, {0, store::kLargestSegment}, [](ExtentIndex extent, ByteRange /*part*/) {
    for (PageIndex page = 0; page < store::kExtentPages; ++page)
      ++version_of(store::first_page_of(extent) + page);
  });
  ++private_pages.merges;
}

void begin_loan(SegmentId segment, bool is_offer = false) {
  const os::Locked locked(loan_lock);
  if (is_lent(segment)) return;
  const os::Locked merging_nothing(redo_log());
  if (page_policy->logs_releases) remember_logged(segment);
  is_lent(segment) = true;
  ++loan_count;
  loan_board().offer_of(segment).is_open = is_offer;
}

void end_locked(SegmentId segment) {
  if (!is_lent(segment)) return;
  loan_board().offer_of(segment).is_open = false;
  if (page_policy->logs_releases && was_written_by_borrowers(segment)) outdate_open_pages(segment);
  loan_board().writers_of(segment) = 0;
  is_lent(segment) = false;
  --loan_count;
  if (page_policy->logs_releases) forget_logged(segment);
}

struct Returned {
  SegmentId segment;
  uint32_t writers;  // Who have all gone.
};

// An offer stays open, and another child may be taking it up.
void take_back(Returned returned) {
  if (!loan_board().offer_of(returned.segment).is_open) return end_locked(returned.segment);
  if (page_policy->logs_releases && returned.writers != 0) outdate_open_pages(returned.segment);
  loan_board().writers_of(returned.segment) -= returned.writers;
}

// Whoever has gone before `collect` looks has written nothing that it misses.
template <class Collect>
void gather(Collect collect) {
  const os::Locked locked(loan_lock);
  os::ScopedArray<SegmentId> written;
  os::ScopedArray<Returned> returned;
  for (const FileSegment& segment : file_segments()) {
    if (!is_lent(segment.id)) continue;
    const uint32_t writers = loan_board().writers_of(segment.id);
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

// It carries the open regions whose writes children may have seen.
Key key_of_loans() { return address_of(&loan_lock); }

void publish_to_children() { page_policy->release(key_of_loans(), what_early_release_does()); }

// On the flusher. Ends those that hold no lock, and returns whether none is left.
bool end_regions_that_children_saw() {
  const os::Locked locked(redo_log());
  accept_unlocked_writes(store::Reach::kDescriptor);
  while (const std::optional<Dependence::Slot> loose = dependence.find_loose(key_of_loans())) {
    os::ScopedArray<store::RegionId> regions;
    dependence.list(key_of_thread(*loose), *loose, regions);
    redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                      {{}, store::checksum({}), store::Reach::kDescriptor});
    dependence.end(*loose, key_of_thread(*loose));
    open_regions.ended.notify();
  }
  return !dependence.carries(key_of_loans());
}

// Returns 0 or an error.
long commit_privately_for_borrowers() {
  // The flusher has only the main thread's mappings.
  if (redo_log().on_pmem() && !has_shared_parts) redo_log().map();
  {
    const os::Locked locked(loan_lock);
    os::ScopedArray<SegmentId> written;
    for (const FileSegment& segment : file_segments()) {
      if (was_written_by_borrowers(segment.id)) written.push_back(segment.id);
    }
    log_unlogged({written.begin(), written.size()});
  }
  return end_regions_that_children_saw() ? redo_log().sync() : -EBUSY;
}

void set_lender(Lender state) {
  if (loan_count != 0) loan_board().lender = state;
}

}  // namespace

bool has_borrowers(SegmentId segment) { return is_lent(segment) && is_locked_by_others(segment); }

bool has_writing_borrowers(SegmentId segment) {
  return was_written_by_borrowers(segment) && has_borrowers(segment);
}

void begin_leaving_borrowers() { set_lender(Lender::kIsLeaving); }

void finish_leaving_borrowers() { set_lender(Lender::kHasLeft); }

void stay_with_borrowers() {
  if (!file_segments().empty()) loan_board().lender = Lender::kStays;
}

bool lock_out_sharers() {
  if (loan_count == 0 && !is_borrowing) return false;
  if (lock_byte(*working_file, F_SETLK, F_WRLCK, kTurnByte) == 0) return true;
  const process::Blocked blocked;
  return lock_byte(*working_file, F_SETLKW, F_WRLCK, kTurnByte) == 0;
}

void let_sharers_in() {
  publish_for_borrowers();
  lock_byte(*working_file, F_SETLK, F_UNLCK, kTurnByte);
}

void prepare_to_lend() {
  if (page_policy->logs_releases && is_any_file_segment_taken()) publish_to_children();
}

// A child counts as a writer until it says that it is watching its writes.
void lend_file_segments() {
  if (!is_any_file_segment_taken()) return;
  lent_descriptor = is_borrowing ? working_file->call(SYS_fcntl, F_DUPFD_CLOEXEC, 0) : open_for_borrower();
  if (os::failed(lent_descriptor)) return;
  for (const FileSegment& segment : file_segments()) {
    if (!is_file_segment_taken(segment.id)) continue;
    ++loan_board().writers_of(segment.id);
    if (!is_borrowing) begin_loan(segment.id);
  }
}

void offer_to_earlier_children(SegmentId segment, OfferedFile file) {
  if (!has_forked || lock_byte(*working_file, F_OFD_SETLK, F_WRLCK, kLendersByte) != 0) return;
  if (page_policy->logs_releases) publish_to_children();
  LoanBoard& board = loan_board();
  std::ranges::copy(file_segments(), board.places.begin());
  board.place_count = file_segments().size();
  board.offer_of(segment).file = file;
  begin_loan(segment, true);
}

void finish_lending() {
  if (!os::failed(lent_descriptor)) os::sys(SYS_close, std::exchange(lent_descriptor, -EBADF));
}

void end_loan(SegmentId segment) {
  const os::Locked locked(loan_lock);
  end_locked(segment);
}

size_t count_borrowers_chunks() {
  size_t count = 0;
  for (const FileSegment& segment : loan_count != 0 ? file_segments() : std::span<const FileSegment>()) {
    if (was_written_by_borrowers(segment.id))
      for_each_extent(segment.id, {0, store::kLargestSegment},
                      [&](ExtentIndex /*extent*/, ByteRange /*part*/) { ++count; });
  }
  return count;
}

void mark_borrowers_writes() {
  if (loan_count != 0)
    gather([](std::span<const SegmentId> written) { std::ranges::for_each(written, mark_written); });
}

void log_borrowers_writes() {
  if (loan_count != 0) {
    open_protection_key();
    gather(log_unlogged);
    close_protection_key();
  }
  depend_on_borrowers_writes();
}

void publish_for_borrowers() {
  if (page_policy->logs_releases && loan_count != 0) publish_to_children();
}

void expect_borrowers_writes() {
  if (loan_count.load(std::memory_order_relaxed) == 0) return;
  for (OpenPage& open : open_pages.all()) {
    if (!is_lent_extent_page(open.page)) continue;
    --open.version;
    --private_view.merges_seen;
  }
}

bool is_lent_extent_page(PageIndex page) {
  const SegmentId segment = store::is_in_extent(page) ? extent_holding(page).segment.load() : 0;
  return store::is_file_segment(segment) && is_lent(segment);
}

bool serve_borrowers(config::Counters& counters) {
  if (loan_count == 0) return false;
  LoanBoard& board = loan_board();
  if (const uint64_t request = board.requested; request > board.served) {
    board.result = page_policy->logs_releases   ? commit_privately_for_borrowers()
                   : try_group_commit(counters) ? redo_log().error()
                                                : -EBUSY;
    board.served = request;
    board.news.notify();
  }
  return std::ranges::any_of(file_segments(), has_writing_borrowers, &FileSegment::id);
}

}  // namespace nv::commit

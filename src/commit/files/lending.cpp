// The owner's side of loans.h.
#include <fcntl.h>

#include "commit/shared/group_commit.h"
#include "commit/files/loan_board.h"
#include "commit/files/loan_log.h"
#include "commit/files/loans.h"
#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/shared/shared_pages.h"
#include "commit/files/unlocked_files.h"
#include "commit/working_copy.h"
#include "process/safepoint.h"
#include "store/checksum.h"

namespace nv::commit {

constinit std::atomic<size_t> loan_count{0};
constinit bool has_forked = false;
NV_PER_THREAD long lent_descriptor = -EBADF;

namespace {

// Held to begin and end loans, and to look for what children have written. It comes before the frames' lock.
constinit os::Lock loan_lock;
constinit std::array<std::atomic<bool>, store::kFileVaults> lent{};

std::atomic<bool>& is_lent(VaultId vault) { return lent[vault - store::kFirstFileVault]; }
bool was_written_by_borrowers(VaultId vault) { return is_lent(vault) && loan_board().writers_of(vault) != 0; }

void mark_written(VaultId vault) {
  take_frames_for_data(vault, nullptr);
  for_each_frame(vault, {0, store::kLargestVault}, [](FrameIndex frame, ByteRange /*part*/) {
    mark_dirty_for_others(store::range_of_frame(frame));
  });
}

// With private pages, other threads may have pages open that children have changed.
void outdate_open_pages(VaultId vault) {
  map_frame_parts();
  const os::Locked locked(redo_log());
  for_each_frame(vault, {0, store::kLargestVault}, [](FrameIndex frame, ByteRange /*part*/) {
    for (PageIndex page = 0; page < store::kFramePages; ++page)
      ++version_of(store::first_page_of(frame) + page);
  });
  ++merges;
}

void begin_loan(VaultId vault, bool is_offer = false) {
  const os::Locked locked(loan_lock);
  if (is_lent(vault)) return;
  const os::Locked merging_nothing(redo_log());
  if (policy == Policy::kPrivate) remember_logged(vault);
  is_lent(vault) = true;
  ++loan_count;
  loan_board().offer_of(vault).is_open = is_offer;
}

void end_locked(VaultId vault) {
  if (!is_lent(vault)) return;
  loan_board().offer_of(vault).is_open = false;
  if (policy == Policy::kPrivate && was_written_by_borrowers(vault)) outdate_open_pages(vault);
  loan_board().writers_of(vault) = 0;
  is_lent(vault) = false;
  --loan_count;
  if (policy == Policy::kPrivate) forget_logged(vault);
}

struct Returned {
  VaultId vault;
  uint32_t writers;  // Who have all gone.
};

// An offer stays open, and another child may be taking it up.
void take_back(Returned returned) {
  if (!loan_board().offer_of(returned.vault).is_open) return end_locked(returned.vault);
  if (policy == Policy::kPrivate && returned.writers != 0) outdate_open_pages(returned.vault);
  loan_board().writers_of(returned.vault) -= returned.writers;
}

// Whoever has gone before `collect` looks has written nothing that it misses.
template <class Collect>
void gather(Collect collect) {
  const os::Locked locked(loan_lock);
  os::ScopedArray<VaultId> written;
  os::ScopedArray<Returned> returned;
  for (const FileVault& vault : file_vaults()) {
    if (!is_lent(vault.id)) continue;
    const uint32_t writers = loan_board().writers_of(vault.id);
    if (!has_borrowers(vault.id)) returned.push_back({vault.id, writers});
    if (was_written_by_borrowers(vault.id)) written.push_back(vault.id);
  }
  collect(std::span<const VaultId>(written.begin(), written.size()));
  std::ranges::for_each(returned, take_back);
}

// Each child gets an open file description of its own, whose locks last until it and its children have gone.
long open_for_borrower() {
  os::File own;
  long result = -EBADF;
  working_file->with_descriptor(
      [&](int number) { result = own.open(os::Text::of("/proc/thread-self/fd/", number).c_str(), O_RDWR); });
  if (result == 0) result = lock_byte(*working_file, F_OFD_SETLK, F_WRLCK, kLendersByte);
  for (const FileVault& vault : file_vaults()) {
    if (result == 0 && is_file_vault_taken(vault.id)) result = lock_byte(own, F_OFD_SETLK, F_RDLCK, vault.id);
  }
  return result == 0 ? own.call(SYS_fcntl, F_DUPFD_CLOEXEC, 0) : result;
}

// It carries the open regions whose writes children may have seen.
Key key_of_loans() { return address_of(&loan_lock); }

void publish_to_children() { release(key_of_loans(), in_region() ? Then::kStaysOpen : Then::kEndsIfSeen); }

// On the keeper. Ends those that hold no lock, and returns whether none is left.
bool end_regions_that_children_saw() {
  const os::Locked locked(redo_log());
  accept_unlocked_writes(store::Reach::kDescriptor);
  while (const std::optional<Dependence::Slot> loose = dependence.find_loose(key_of_loans())) {
    os::ScopedArray<store::RegionId> regions;
    dependence.list(key_of_thread(*loose), *loose, regions);
    redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                      {{}, store::checksum({}), store::Reach::kDescriptor});
    dependence.end(*loose, key_of_thread(*loose));
    regions_ended.notify();
  }
  return !dependence.carries(key_of_loans());
}

// Returns 0 or an error.
long commit_privately_for_borrowers() {
  // The keeper has only the main thread's mappings.
  if (redo_log().on_pmem() && !has_shared_parts) redo_log().map();
  {
    const os::Locked locked(loan_lock);
    os::ScopedArray<VaultId> written;
    for (const FileVault& vault : file_vaults()) {
      if (was_written_by_borrowers(vault.id)) written.push_back(vault.id);
    }
    log_unlogged({written.begin(), written.size()});
  }
  return end_regions_that_children_saw() ? redo_log().sync() : -EBUSY;
}

void set_lender(Lender state) {
  if (loan_count != 0) loan_board().lender = state;
}

}  // namespace

bool has_borrowers(VaultId vault) { return is_lent(vault) && is_locked_by_others(vault); }

bool has_writing_borrowers(VaultId vault) { return was_written_by_borrowers(vault) && has_borrowers(vault); }

void begin_leaving_borrowers() { set_lender(Lender::kIsLeaving); }

void finish_leaving_borrowers() { set_lender(Lender::kHasLeft); }

void stay_with_borrowers() {
  if (!file_vaults().empty()) loan_board().lender = Lender::kStays;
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
  if (policy == Policy::kPrivate && is_any_file_vault_taken()) publish_to_children();
}

// A child counts as a writer until it says that it is watching its writes.
void lend_file_vaults() {
  if (!is_any_file_vault_taken()) return;
  lent_descriptor = is_borrowing ? working_file->call(SYS_fcntl, F_DUPFD_CLOEXEC, 0) : open_for_borrower();
  if (os::failed(lent_descriptor)) return;
  for (const FileVault& vault : file_vaults()) {
    if (!is_file_vault_taken(vault.id)) continue;
    ++loan_board().writers_of(vault.id);
    if (!is_borrowing) begin_loan(vault.id);
  }
}

void offer_to_earlier_children(VaultId vault, OfferedFile file) {
  if (!has_forked || lock_byte(*working_file, F_OFD_SETLK, F_WRLCK, kLendersByte) != 0) return;
  if (policy == Policy::kPrivate) publish_to_children();
  LoanBoard& board = loan_board();
  std::ranges::copy(file_vaults(), board.places.begin());
  board.place_count = file_vaults().size();
  board.offer_of(vault).file = file;
  begin_loan(vault, true);
}

void finish_lending() {
  if (!os::failed(lent_descriptor)) os::sys(SYS_close, std::exchange(lent_descriptor, -EBADF));
}

void end_loan(VaultId vault) {
  const os::Locked locked(loan_lock);
  end_locked(vault);
}

size_t count_borrowers_stripes() {
  size_t count = 0;
  for (const FileVault& vault : loan_count != 0 ? file_vaults() : std::span<const FileVault>()) {
    if (was_written_by_borrowers(vault.id))
      for_each_frame(vault.id, {0, store::kLargestVault},
                     [&](FrameIndex /*frame*/, ByteRange /*part*/) { ++count; });
  }
  return count;
}

void mark_borrowers_writes() {
  if (loan_count != 0)
    gather([](std::span<const VaultId> written) { std::ranges::for_each(written, mark_written); });
}

void log_borrowers_writes() {
  if (loan_count != 0) {
    lower_shield();
    gather(log_unlogged);
    raise_shield();
  }
  depend_on_borrowers_writes();
}

void publish_for_borrowers() {
  if (policy == Policy::kPrivate && loan_count != 0) publish_to_children();
}

void expect_borrowers_writes() {
  if (loan_count.load(std::memory_order_relaxed) == 0) return;
  for (OpenPage& open : open_pages.all()) {
    if (!is_lent_frame_page(open.page)) continue;
    --open.version;
    --publisher.merges_seen;
  }
}

bool is_lent_frame_page(PageIndex page) {
  const VaultId vault = store::is_in_frame(page) ? frame_holding(page).vault.load() : 0;
  return store::is_file_vault(vault) && is_lent(vault);
}

bool serve_borrowers(config::Counters& counters) {
  if (loan_count == 0) return false;
  LoanBoard& board = loan_board();
  if (const uint64_t request = board.requested; request > board.served) {
    board.result = policy == Policy::kPrivate   ? commit_privately_for_borrowers()
                   : try_group_commit(counters) ? redo_log().error()
                                                : -EBUSY;
    board.served = request;
    board.news.notify();
  }
  return std::ranges::any_of(file_vaults(), has_writing_borrowers, &FileVault::id);
}

}  // namespace nv::commit

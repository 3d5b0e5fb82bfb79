// A forked child's side of loans.h.
#include <sys/mman.h>

#include "commit/loan_board.h"
#include "commit/loans.h"
#include "commit/shadows.h"
#include "commit/vault_life.h"
#include "commit/working_copy.h"
#include "process/safepoint.h"

namespace nv::commit {

constinit bool is_borrowing = false;

namespace {

// The owner's death wakes nobody.
constexpr Duration kLookAgain = 10ms;
constexpr Duration kBorrowersPatience = 1s;

// The process that the owner, or a borrower that is awake, has last counted as a writer.
constinit long counted_process = 0;
constinit std::array<std::atomic<bool>, store::kFileVaults> written{};

std::atomic<bool>& is_written(VaultId vault) { return written[vault - store::kFirstFileVault]; }

void check_borrowing(long result) {
  if (!os::failed(result)) return;
  os::warn("a forked child cannot share its parent's mapped files: ", os::Errno{result});
  os::exit_process(1);
}

template <class Visit>
void for_each_borrowed(Visit visit) {
  for (const FileVault& vault : file_vaults()) {
    if (is_file_vault_taken(vault.id)) visit(vault);
  }
}

// Returns false if the owner has gone first.
template <class Condition>
bool wait_for_lender(Condition holds) {
  const process::Blocked blocked;
  while (!loan_board().news.wait_until(holds, kLookAgain)) {
    if (is_lender_gone()) return holds();
  }
  return true;
}

Answer how_lender_went() {
  return loan_board().lender == Lender::kHasLeft ? Answer::kLenderHasLeft : Answer::kLenderHasDied;
}

}  // namespace

// Whatever it has inherited of the owner's mappings would keep the owner's lock alive.
void borrow_file_vaults() {
  unmap_loan_board();
  loan_count = 0;
  is_borrowing = is_any_file_vault_taken();
  if (!is_borrowing) return forget_file_vaults();
  check_borrowing(lent_descriptor);
  check_borrowing(working_file->duplicate(static_cast<int>(lent_descriptor)));
  finish_lending();
  for_each_borrowed([](const FileVault& vault) {
    check_borrowing(working_file->map(vault.range.begin, vault.range.size(), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_FIXED, file_offset_of_vault(vault.id)));
    os::sys(SYS_madvise, vault.range.begin, vault.range.size(), MADV_DONTDUMP);
    is_written(vault.id) = true;
  });
  counted_process = os::sys(SYS_getpid);
  shadowed = kFileZone;
  start_borrowed_vaults();
}

void watch_borrowed_vaults() {
  if (!is_borrowing) return;
  process::zone_in_use = true;
  if (counted_process != os::sys(SYS_getpid)) return;
  for_each_borrowed([](const FileVault& vault) {
    check_borrowing(os::sys(SYS_mprotect, vault.range.begin, vault.range.size(), PROT_READ));
    is_written(vault.id) = false;
    --loan_board().writers_of(vault.id);
  });
}

bool open_borrowed(Address address) {
  const FileVault* vault = file_vault_at(address);
  if (vault == nullptr || !is_file_vault_taken(vault->id)) return false;
  if (!is_written(vault->id)) ++loan_board().writers_of(vault->id);
  is_written(vault->id) = true;
  return os::sys(SYS_mprotect, vault->range.begin, vault->range.size(), PROT_READ | PROT_WRITE) == 0;
}

bool has_written_borrowed() { return is_borrowing && std::ranges::any_of(written, std::identity()); }

bool is_lender_gone() { return !is_locked_by_others(kLendersByte); }

// A commit is refused while one of the owner's threads stays in a region.
Answer ask_lender_to_commit(long& result) {
  LoanBoard& board = loan_board();
  const Duration deadline = os::now() + kBorrowersPatience;
  do {
    const uint64_t request = ++board.requested;
    if (is_lender_gone() || !wait_for_lender([&] { return board.served >= request; }))
      return how_lender_went();
    result = board.result;
  } while (result == -EBUSY && os::now() < deadline);
  return Answer::kFromLender;
}

Answer part_from_lender() {
  // Pairs with begin_leaving_borrowers(): either this sees that, or the last commit sees the child's writes.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const bool stays =
      !is_lender_gone() && wait_for_lender([] { return loan_board().lender == Lender::kStays; });
  return stays ? Answer::kFromLender : how_lender_went();
}

}  // namespace nv::commit

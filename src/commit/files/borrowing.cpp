// A forked child's side of loans.h.
#include <fcntl.h>
#include <sys/mman.h>

#include <bitset>

#include "commit/files/loan_board.h"
#include "commit/files/loans.h"
#include "commit/regions/lock_proxies.h"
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
constinit std::array<std::atomic<bool>, store::kFileSegments> written{};

NV_PER_THREAD std::bitset<store::kFileSegments> shown;

std::atomic<bool>& is_written(SegmentId segment) { return written[segment - store::kFirstFileSegment]; }

void check_borrowing(long result) {
  if (!os::failed(result)) return;
  os::warn("a forked child cannot share its parent's mapped files: ", os::Errno{result});
  os::exit_process(1);
}

template <class Visit>
void for_each_borrowed(Visit visit) {
  for (const FileSegment& segment : file_segments()) {
    if (is_file_segment_taken(segment.id)) visit(segment);
  }
}

void map_borrowed(const FileSegment& segment, int protection) {
  check_borrowing(working_file->map(segment.range.begin, segment.range.size(), protection,
                                    MAP_SHARED | MAP_FIXED, file_offset_of_segment(segment.id)));
  os::sys(SYS_madvise, segment.range.begin, segment.range.size(), MADV_DONTDUMP);
  shown[segment.id - store::kFirstFileSegment] = true;
}

// Opening it anew gives a description of its own, and so locks of its own.
bool open_working_file_of(pid_t owner) {
  constexpr std::string_view kTarget = "/memfd:nvthreads-working-copy";
  os::File descriptors;
  bool is_found = false;
  const auto try_one = [&](const char* name) {
    std::array<char, kTarget.size()> target{};
    descriptors.call(SYS_readlinkat, name, target.data(), target.size());
    if (!is_found && std::string_view(target.data(), target.size()) == kTarget)
      is_found = working_file->open_in(descriptors, name, O_RDWR) == 0;
  };
  if (descriptors.open(os::Text::of("/proc/", owner, "/fd").c_str(), O_RDONLY | O_DIRECTORY) == 0)
    descriptors.for_each_entry(try_one);
  return is_found && working_file->size() == static_cast<long>(kWorkingFileSize);
}

// Needs the turn's byte. An owner that is leaving says so before it looks for borrowers.
const FileSegment* borrow_offered(OfferedFile file) {
  LoanBoard& board = loan_board();
  const auto* offer = std::ranges::find_if(
      board.offers, [&](const Offer& each) { return each.is_open && each.file == file; });
  if (offer == board.offers.end()) return nullptr;
  const auto segment = static_cast<SegmentId>(store::kFirstFileSegment + (offer - board.offers.begin()));
  if (lock_byte(*working_file, F_OFD_SETLK, F_RDLCK, segment) != 0) return nullptr;
  if (board.lender != Lender::kStays || is_lender_gone()) {
    lock_byte(*working_file, F_OFD_SETLK, F_UNLCK, segment);
    return nullptr;
  }
  is_written(segment) = false;
  return &adopt_file_segment(std::span(board.places).first(board.place_count), segment);
}

const FileSegment* begin_to_borrow(pid_t owner, OfferedFile file) {
  const FileSegment* segment = nullptr;
  if (open_working_file_of(owner)) {
    {
      const process::Blocked blocked;
      lock_byte(*working_file, F_SETLKW, F_WRLCK, kTurnByte);
    }
    segment = borrow_offered(file);
    lock_byte(*working_file, F_SETLK, F_UNLCK, kTurnByte);
  }
  if (segment == nullptr) {
    unmap_loan_board();
    working_file->close();
    return nullptr;
  }
  proxied = kFileZone;
  is_borrowing = true;
  process::zone_in_use = true;
  return segment;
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
void borrow_file_segments() {
  unmap_loan_board();
  loan_count = 0;
  has_forked = false;
  shown.reset();
  is_borrowing = is_any_file_segment_taken();
  if (!is_borrowing) return forget_file_segments();
  check_borrowing(lent_descriptor);
  check_borrowing(working_file->duplicate(static_cast<int>(lent_descriptor)));
  finish_lending();
  for_each_borrowed([](const FileSegment& segment) {
    map_borrowed(segment, PROT_READ | PROT_WRITE);
    is_written(segment.id) = true;
  });
  counted_process = os::sys(SYS_getpid);
  proxied = kFileZone;
}

void watch_borrowed_segments() {
  if (!is_borrowing) return;
  process::zone_in_use = true;
  if (counted_process != os::sys(SYS_getpid)) return;
  for_each_borrowed([](const FileSegment& segment) {
    check_borrowing(os::sys(SYS_mprotect, segment.range.begin, segment.range.size(), PROT_READ));
    is_written(segment.id) = false;
    --loan_board().writers_of(segment.id);
  });
}

const FileSegment* accept_offer(pid_t owner, OfferedFile file) {
  if (has_store()) return nullptr;
  return is_borrowing ? borrow_offered(file) : begin_to_borrow(owner, file);
}

bool show_borrowed(Address address) {
  const FileSegment* segment = file_segment_at(address);
  if (segment == nullptr || !is_file_segment_taken(segment->id) ||
      shown[segment->id - store::kFirstFileSegment])
    return false;
  map_borrowed(*segment, PROT_READ);
  return true;
}

bool open_borrowed(Address address) {
  show_borrowed(address);
  const FileSegment* segment = file_segment_at(address);
  if (segment == nullptr || !is_file_segment_taken(segment->id)) return false;
  if (!is_written(segment->id)) ++loan_board().writers_of(segment->id);
  is_written(segment->id) = true;
  return os::sys(SYS_mprotect, segment->range.begin, segment->range.size(), PROT_READ | PROT_WRITE) == 0;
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

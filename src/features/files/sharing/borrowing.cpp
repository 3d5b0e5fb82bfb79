// A forked child's side of sharing.h.
#include <fcntl.h>
#include <sys/mman.h>

#include <bitset>

#include "commit/regions/lock_proxies.h"
#include "commit/working_copy.h"
#include "features/files/sharing/control_block.h"
#include "features/files/sharing/sharing.h"
#include "process/safepoint.h"
#include "process/zone_owner.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

// The owner's death wakes nobody.
constexpr Duration kLookAgain = 10ms;
constexpr Duration kBorrowersPatience = 1s;

struct Borrowing {
  bool is_on;
  long counted_process;  // The one that the owner, or a borrower that is awake, has last counted as a writer.
  std::array<std::atomic<bool>, kFileSegments> written;
};
NV_SHARED_STATE(Borrowing, borrowing, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_THREAD_STATE(std::bitset<kFileSegments>, shown, /*fork=*/os::kReset, /*resume=*/os::kKept);

std::atomic<bool>& is_written(SegmentId segment) { return borrowing.written[index_of(segment)]; }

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
  shown[index_of(segment.id)] = true;
}

// Makes it readable. Returns false unless the thread had yet to map it.
bool show_borrowed(Address address) {
  const FileSegment* segment = file_segment_at(address);
  if (segment == nullptr || !is_file_segment_taken(segment->id) || shown[index_of(segment->id)]) return false;
  map_borrowed(*segment, PROT_READ);
  return true;
}

// The store's owner has the commit layer's server instead.
class BorrowedSegments final : public process::AccessServer {
  bool fault(Address address, Access access) override {
    return borrowing.is_on && (access == Access::kWrite ? open_borrowed(address) : show_borrowed(address));
  }
  void open_buffer(ByteRange range, Access access) override { fault(range.begin, access); }
};
NV_SHARED_STATE(BorrowedSegments, borrowed_segments, /*fork=*/os::kKept, /*resume=*/os::kKept);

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
const FileSegment* borrow_offered(Inode file) {
  ControlBlock& control = control_block();
  const auto* offer = std::ranges::find_if(
      control.offers, [&](const Offer& each) { return each.is_open && each.file == file; });
  if (offer == control.offers.end()) return nullptr;
  const auto segment = static_cast<SegmentId>(kFirstFileSegment + (offer - control.offers.begin()));
  if (lock_byte(*working_file, F_OFD_SETLK, F_RDLCK, segment) != 0) return nullptr;
  if (control.lender != Lender::kStays || is_lender_gone()) {
    lock_byte(*working_file, F_OFD_SETLK, F_UNLCK, segment);
    return nullptr;
  }
  is_written(segment) = false;
  return &adopt_file_segment(std::span(control.places).first(control.place_count), segment);
}

const FileSegment* begin_to_borrow(pid_t owner, Inode file) {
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
    unmap_control_block();
    working_file->close();
    return nullptr;
  }
  proxied = kFileZone;
  borrowing.is_on = true;
  process::zone_in_use = true;
  return segment;
}

// Returns false if the owner has gone first.
template <class Condition>
bool wait_for_lender(Condition holds) {
  const process::Blocked blocked;
  while (!control_block().news.wait_until(holds, kLookAgain)) {
    if (is_lender_gone()) return holds();
  }
  return true;
}

Answer how_lender_went() {
  return control_block().lender == Lender::kHasLeft ? Answer::kLenderHasLeft : Answer::kLenderHasDied;
}

}  // namespace

bool is_borrowing() { return borrowing.is_on; }

void borrow_file_segments(long descriptor) {
  borrowing.is_on = is_any_file_segment_taken();
  if (!borrowing.is_on) return;
  check_borrowing(descriptor);
  check_borrowing(working_file->duplicate(static_cast<int>(descriptor)));
  for_each_borrowed([](const FileSegment& segment) {
    map_borrowed(segment, PROT_READ | PROT_WRITE);
    is_written(segment.id) = true;
  });
  borrowing.counted_process = os::sys(SYS_getpid);
  proxied = kFileZone;
}

void watch_borrowed_segments() {
  // From now on, the addresses that the program merely hints at are kept clear of where files will lie.
  process::claim_segment_zone(borrowed_segments);
  if (!borrowing.is_on) return;
  process::zone_in_use = true;
  if (borrowing.counted_process != os::sys(SYS_getpid)) return;
  for_each_borrowed([](const FileSegment& segment) {
    check_borrowing(os::sys(SYS_mprotect, segment.range.begin, segment.range.size(), PROT_READ));
    is_written(segment.id) = false;
    --control_block().writers_of(segment.id);
  });
}

const FileSegment* accept_offer(pid_t owner, Inode file) {
  if (has_store()) return nullptr;
  return borrowing.is_on ? borrow_offered(file) : begin_to_borrow(owner, file);
}

bool open_borrowed(Address address) {
  show_borrowed(address);
  const FileSegment* segment = file_segment_at(address);
  if (segment == nullptr || !is_file_segment_taken(segment->id)) return false;
  if (!is_written(segment->id)) ++control_block().writers_of(segment->id);
  is_written(segment->id) = true;
  return os::sys(SYS_mprotect, segment->range.begin, segment->range.size(), PROT_READ | PROT_WRITE) == 0;
}

bool has_written_borrowed() {
  return borrowing.is_on && std::ranges::any_of(borrowing.written, std::identity());
}

bool is_lender_gone() { return !is_locked_by_others(kLendersByte); }

// A commit is refused while one of the owner's threads stays in a region.
Answer ask_lender_to_commit(long& result) {
  ControlBlock& control = control_block();
  const Duration deadline = os::now() + kBorrowersPatience;
  do {
    const uint64_t request = ++control.requested;
    if (is_lender_gone() || !wait_for_lender([&] { return control.served >= request; }))
      return how_lender_went();
    result = control.result;
  } while (result == -EBUSY && os::now() < deadline);
  return Answer::kFromLender;
}

Answer part_from_lender() {
  // Pairs with begin_leaving_borrowers(): either this sees that, or the last commit sees the child's writes.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const bool stays =
      !is_lender_gone() && wait_for_lender([] { return control_block().lender == Lender::kStays; });
  return stays ? Answer::kFromLender : how_lender_went();
}

}  // namespace nv::files

#include "features/resume/saving/huge_pages.h"

#include <linux/prctl.h>
#include <sys/uio.h>

#include <bit>

#include "features/resume/image/keys.h"
#include "features/resume/saving/tracking.h"
#include "os/files/line_reader.h"
#include "os/pinned.h"
#include "os/time_budget.h"
#include "process/memory/change.h"
#include "process/memory/table_copy.h"

namespace nv::resume {
namespace {

using process::Advice;
using process::Mapping;

constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older headers lack.
constexpr Duration kLongestTurn = 20ms;
// Making a huge page takes about a millisecond. So those that the job throws away take a tenth of the time at
// most, and one large free() holds the next back only for seconds.
constexpr Duration kChargeForDiscarding = 100us;
constexpr Duration kMostWaste = 100ms;

enum class Mode : uint8_t { kUnknown, kNever, kAdvised, kAlways };

struct HugePages {
  // A bit for each 2 MiB of addresses. Reading the table would fill its holes, so that waits for the first
  // bit.
  std::array<std::atomic<uint64_t>, kKeysOfMemory.end / kHugePageSize / 64> made{};
  std::atomic<bool> has_tried{false};
  std::atomic<size_t> discarded{0};
  Mode mode = Mode::kUnknown;
  Address next = 0;
  uint64_t advised_at = 0;  // The latest among the entries that may have huge pages.
  // The bits are an earlier run's. Its pages of zeros were not stored, so those ranges may have holes now.
  bool is_remaking = false;
  os::TimeBudget waste;

  void begin_run() {
    discarded = 0;
    mode = Mode::kUnknown;
    next = 0;
    is_remaking = true;
    waste = {};
  }
};
NV_SHARED_STATE(HugePages, huge_pages, /*fork=*/os::kKept, /*resume=*/&HugePages::begin_run);

std::atomic<uint64_t>& word_for(Address address) { return huge_pages.made[address / kHugePageSize / 64]; }
uint64_t bit_for(Address address) { return uint64_t{1} << address / kHugePageSize % 64; }

Mode mode_in(const char* path) {
  os::LineReader setting(path);
  const std::string_view line = setting.next().value_or("");
  const auto is = [&](std::string_view word) { return line.find(word) != std::string_view::npos; };
  return is("[always]")    ? Mode::kAlways
         : is("[madvise]") ? Mode::kAdvised
         : is("[never]")   ? Mode::kNever
                           : Mode::kUnknown;
}

// The kernel would obey the advice even where huge pages are turned off.
Mode mode_of_machine() {
  Mode mode = mode_in("/sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled");
  if (mode == Mode::kUnknown) mode = mode_in("/sys/kernel/mm/transparent_hugepage/enabled");
  return mode == Mode::kUnknown || os::sys(SYS_madvise, 0, 0, kCollapse) != 0 ? Mode::kNever : mode;
}

Mode present_mode() {
  constexpr long kExceptAdvised = 3;  // Since Linux 6.18.
  if (huge_pages.mode == Mode::kUnknown) huge_pages.mode = mode_of_machine();
  const long disabled = os::sys(SYS_prctl, PR_GET_THP_DISABLE, 0, 0, 0, 0);
  return std::min(huge_pages.mode, disabled <= 0                ? Mode::kAlways
                                   : disabled == kExceptAdvised ? Mode::kAdvised
                                                                : Mode::kNever);
}

bool is_advised(const Mapping& entry) {
  return entry.is_anonymous() && (entry.advice.hints & Advice::kHugePages) != 0;
}

bool is_not_excluded(const Mapping& entry) {
  const bool is_stack = entry.is_stack || (entry.flags & MAP_GROWSDOWN) != 0;
  return is_advised(entry) || (entry.is_anonymous() && !entry.is_runtimes && !is_stack &&
                               (entry.advice.hints & Advice::kNoHugePages) == 0);
}

// The kernel has these neighbours in one mapping.
void join_neighbours(os::Array<Mapping>& entries) {
  size_t count = 0;
  for (const Mapping& entry : entries) {
    Mapping* last = count != 0 ? &entries[count - 1] : nullptr;
    if (last != nullptr && last->range.end == entry.range.begin && last->protection == entry.protection &&
        last->advice == entry.advice) {
      last->range.end = entry.range.end;
    } else {
      entries[count++] = entry;
    }
  }
  entries.resize(count);
}

// A mapping of the committer's own, since the first process may have yet to follow another thread's.
class HugeWindow : os::Pinned {
 public:
  ~HugeWindow() {
    if (room_ > 0) os::unmap_private(at(room_), 2 * kHugePageSize);
  }

  bool show(Address address) {
    if (room_ == 0) room_ = os::reserve_private(2 * kHugePageSize);
    return room_ > 0 && !os::failed(process::memfd->map(place(), kHugePageSize, PROT_READ,
                                                        MAP_SHARED | MAP_FIXED, address));
  }
  bool is_full() const {
    std::array<uint8_t, kHugePageSize / kPageSize> resident{};
    os::sys(SYS_mincore, place(), kHugePageSize, resident.data());
    return std::ranges::all_of(resident, [](uint8_t page) { return (page & 1) != 0; });
  }
  // The advice is for a process that has disabled all but advised huge pages.
  bool collapse() const {
    os::sys(SYS_madvise, place(), kHugePageSize, MADV_HUGEPAGE);
    return os::sys(SYS_madvise, place(), kHugePageSize, kCollapse) == 0;
  }

 private:
  Address place() const { return align_up(room_, kHugePageSize); }

  long room_ = 0;
};

// The bit comes before the look, so that a discard after the look clears it.
bool try_to_make(Address address, const Mapping& entry, HugeWindow& window) {
  huge_pages.has_tried = true;
  const bool was_huge = (word_for(address).fetch_or(bit_for(address)) & bit_for(address)) != 0;
  if (window.show(address) && (was_huge || window.is_full())) {
    const Unwatched unwatched(ByteRange::sized(address, kHugePageSize));
    if (window.collapse()) {
      // A page is locked only while the first process maps it.
      if (entry.advice.lock != Advice::kUnlocked)
        os::sys(SYS_madvise, address, kHugePageSize, MADV_POPULATE_READ);
      return true;
    }
  }
  word_for(address) &= ~bit_for(address);
  return false;
}

// Goes on from `next` to the entry's end, unless the time is up first. Adds the time that was well spent.
bool go_through(const Mapping& entry, Duration deadline, Duration& useful) {
  HugeWindow window;
  Address& next = huge_pages.next;
  const Address end = align_down(entry.range.end, kHugePageSize);
  for (next = std::max(next, align_up(entry.range.begin, kHugePageSize)); next < end; next += kHugePageSize) {
    if (is_in_huge_page(next) && !huge_pages.is_remaking) continue;
    const Duration start = os::read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (start > deadline) return false;
    const ByteRange data = process::memfd->from_next_data({next, end});
    if (data.empty()) break;
    next = align_down(data.begin, kHugePageSize);
    if (is_in_huge_page(next) ? !huge_pages.is_remaking : data.begin != next) continue;
    if (try_to_make(next, entry, window)) useful += os::read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
  }
  return true;
}

}  // namespace

bool make_huge_pages() {
  const Mode mode = present_mode();
  const Duration now = os::now();
  huge_pages.waste.spend(
      now, std::min<Duration>(huge_pages.discarded.exchange(0) * kChargeForDiscarding, 2 * kMostWaste));
  if (mode == Mode::kNever || !huge_pages.waste.allows(now, kMostWaste)) return false;
  const Duration start = os::read_clock(CLOCK_THREAD_CPUTIME_ID);
  os::ScopedArray<Mapping> entries;
  if (!process::try_to_copy_entries(mode == Mode::kAlways ? is_not_excluded : is_advised, entries))
    return false;
  for (const Mapping& entry : entries)
    huge_pages.advised_at = std::max(huge_pages.advised_at, entry.advised_at);
  join_neighbours(entries);
  Duration useful{};
  const bool is_through = std::ranges::all_of(
      entries, [&](const Mapping& entry) { return go_through(entry, start + kLongestTurn, useful); });
  huge_pages.waste.spend(now, os::read_clock(CLOCK_THREAD_CPUTIME_ID) - start - useful);
  if (!is_through) return useful != 0ns;
  huge_pages.next = 0;
  huge_pages.is_remaking = false;
  return false;
}

bool is_in_huge_page(Address address) {
  return huge_pages.has_tried && (word_for(address) & bit_for(address)) != 0;
}

// Under its earlier advice, the process might take small pages, and would keep them.
void map_huge_pages_in(const process::Thread& thread, ByteRange range) {
  if (thread.mappings_seen < huge_pages.advised_at) return;
  for (Address page = align_up(range.begin, kHugePageSize); page + kHugePageSize <= range.end;
       page += kHugePageSize) {
    char byte = 0;
    const iovec to{&byte, 1};
    const iovec from{at(page), 1};
    if (is_in_huge_page(page) &&
        os::failed(os::sys(SYS_process_vm_readv, thread.pid.load(), &to, 1, &from, 1, 0)))
      return;
  }
}

void forget_huge_pages(ByteRange range) {
  constexpr size_t kWordSize = 64 * kHugePageSize;
  if (!huge_pages.has_tried) return;
  range = range & kKeysOfMemory;
  for (Address base = align_down(range.begin, kWordSize); !range.empty() && base < range.end;
       base += kWordSize) {
    const ByteRange part = range & ByteRange::sized(base, kWordSize);
    const uint64_t bits = (bit_for(part.end - 1) << 1) - bit_for(part.begin);
    if ((word_for(base) & bits) != 0)
      huge_pages.discarded += std::popcount(word_for(base).fetch_and(~bits) & bits);
  }
}

}  // namespace nv::resume

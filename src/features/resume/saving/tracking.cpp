#include "features/resume/saving/tracking.h"

#include <sys/stat.h>

#include "features/resume/options.h"
#include "features/resume/saving/huge_pages.h"
#include "features/resume/saving/memory_left.h"
#include "features/resume/stored/page_scan.h"
#include "features/resume/undo/aside.h"
#include "os/files/status.h"
#include "process/memory/change.h"
#include "process/self.h"

namespace nv::resume {
namespace {

using process::Thread;
using process::ThreadIndex;

// Scanning costs about a hundredth of summing, for each process.
constexpr size_t kMostWatchers = 64;
// Less is summed in the time that a pause takes anyway.
constexpr size_t kLeastWatchedSize = 32 * kMiB;
// A note stands for this much, wherever that lies in the bits' period. Nor is less worth watching.
constexpr size_t kGranule = kMiB;
constexpr size_t kBits = 64 * UnmappedWrites::kWords;

struct Watcher {
  os::Immortal<os::File> file;
  std::atomic<bool> is_open;  // For the process that has the thread's slot now.
};

struct Tracking final : os::Tap {
  std::array<std::atomic<uint64_t>, UnmappedWrites::kWords> notes{};
  std::array<Watcher, kMostWatchers> watchers{};
  std::atomic<bool> is_wanted{false};
  std::atomic<bool> is_refused{false};
  std::atomic<bool> has_missed_writes{false};

  void forget_watchers() {
    for (Watcher& watcher : watchers) {
      watcher.file->forget();
      watcher.is_open = false;
    }
    is_wanted = is_refused = false;
  }

  // No mapping has the offsets of the private zone, so they are never taken to be watched.
  void note(ByteRange range) {
    if (range.empty() || os::kPrivateZone.contains(range.begin)) return;
    const size_t first = range.begin / kGranule;
    for (size_t bit = first, end = std::min((range.end - 1) / kGranule + 1, first + kBits); bit < end;
         ++bit) {
      std::atomic<uint64_t>& word = notes[bit % kBits / 64];
      if ((word.load() >> bit % 64 & 1) == 0) word |= uint64_t{1} << bit % 64;
    }
  }

  // The first note keeps the committer from filling a hole that is being made, by reading it.
  long call(uint8_t /*tag*/, Call call) override {
    const ByteRange range = call[0] == SYS_pwrite64    ? ByteRange::sized(call[4], call[3])
                            : call[0] == SYS_fallocate ? ByteRange::sized(call[3], call[4])
                                                       : ByteRange{};
    note(range);
    const long result = os::sys(call[0], call[1], call[2], call[3], call[4], call[5], call[6]);
    if (call[0] == SYS_fallocate) forget_huge_pages(range);
    note(range);
    return result;
  }
  void stored(uint8_t /*tag*/, std::span<const std::byte> /*bytes*/, size_t /*offset*/) override {}
};
NV_SHARED_STATE(Tracking, tracking, /*fork=*/&Tracking::forget_watchers,
                /*resume=*/&Tracking::forget_watchers);

bool has_watcher(ThreadIndex thread) { return thread < kMostWatchers && tracking.watchers[thread].is_open; }

// The first process goes on when its thread has exited.
bool can_write(const Thread& thread) { return thread.live() || thread.index() == process::kMainThread; }

void give_watcher(ThreadIndex thread) {
  if (!tracking.is_wanted || thread >= kMostWatchers || has_watcher(thread)) return;
  Watcher& watcher = tracking.watchers[thread];
  watcher.is_open = open_watcher(*watcher.file) == 0;
  if (!watcher.is_open) tracking.is_refused = true;
}

// Direct I/O and the like pin their buffer first, which a scan sees, and may fill it after that scan. A call
// that has returned by now has done so before anything is read.
void note_call_under_way(const Thread& thread) {
  const process::CurrentCall& call = thread.call;
  switch (call.number) {
    case SYS_read:
    case SYS_pread64: return tracking.note(ByteRange::sized(call.arguments[1], call.arguments[2]));
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
      if (const mode_t mode = os::status_of(static_cast<int>(call.arguments[0])).st_mode;
          !S_ISREG(mode) && !S_ISBLK(mode))
        return;
      [[fallthrough]];
    case SYS_io_submit:
    case SYS_process_vm_writev: tracking.has_missed_writes = true; return;
    default: return;
  }
}

// Halves a range until it has found the mappings that cannot be watched. Returns false for another failure,
// which may only mean that the process has yet to map the range.
bool watch(const os::File& watcher, ByteRange range, os::Array<ByteRange>& unwatched) {
  const long result = watch_range(watcher, range);
  if (result != -EPERM) return result == 0;
  if (range.size() <= kGranule) return unwatched.push_back(range), true;
  const Address middle = align_down(range.begin + range.size() / 2, kPageSize);
  const bool is_first_known = watch(watcher, {range.begin, middle}, unwatched);
  return watch(watcher, {middle, range.end}, unwatched) && is_first_known;
}

}  // namespace

Unwatched::Unwatched(ByteRange range) : range_(range) {
  static_assert(kMostWatchers <= 64);
  for (ThreadIndex thread = 0; thread < kMostWatchers; ++thread) {
    if (has_watcher(thread) && unwatch_range(*tracking.watchers[thread].file, range))
      watchers_ |= uint64_t{1} << thread;
  }
}

// That joins the mappings again.
Unwatched::~Unwatched() {
  for (ThreadIndex thread = 0; thread < kMostWatchers; ++thread) {
    if ((watchers_ >> thread & 1) != 0) watch_range(*tracking.watchers[thread].file, range_);
  }
}

void note_unmapped_writes() { process::memfd->set_tap(&tracking, 0); }

void UnmappedWrites::collect() {
  for (size_t word = 0; word < kWords; ++word)
    words_[word] = tracking.notes[word] != 0 ? tracking.notes[word].exchange(0) : 0;
}

bool UnmappedWrites::has(Address key) const {
  return (words_[key / kGranule % kBits / 64] >> key / kGranule % 64 & 1) != 0;
}

bool UnmappedWrites::has_later(Address key) {
  return (tracking.notes[key / kGranule % kBits / 64] >> key / kGranule % 64 & 1) != 0;
}

void open_own_watcher() { give_watcher(process::self.index); }

void note_thread_start(bool reuses_process) {
  const ThreadIndex thread = process::self.index;
  if (!reuses_process && thread < kMostWatchers) tracking.watchers[thread].is_open = false;
  if (!has_watcher(thread)) tracking.has_missed_writes = true;
}

// Each process that is scanned gets page tables for all of the memory.
bool Tracker::wants_pause(size_t size) {
  const std::span<Thread> threads = process::all_threads();
  const auto lacks_watcher = [](const Thread& thread) {
    return can_write(thread) && !has_watcher(thread.index());
  };
  if (options.tracking == Options::kChecksums || tracking.is_refused ||
      std::ranges::none_of(threads, lacks_watcher))
    return tracking.is_wanted = false;
  tracking.is_wanted = (size >= kLeastWatchedSize || options.tracking == Options::kKernel) &&
                       threads.size() <= kMostWatchers &&
                       threads.size() * size / (kPageSize / sizeof(uint64_t)) < memory_left() / 4;
  give_watcher(process::kMainThread);
  return tracking.is_wanted && !tracking.is_refused && std::ranges::any_of(threads, lacks_watcher);
}

// Watching whole runs keeps the kernel from splitting the mappings at each part that is left out.
bool Tracker::scan_process(ThreadIndex thread, std::span<const ByteRange> watched,
                           std::span<const ByteRange> scanned, os::Array<ByteRange>& absent) {
  const os::File& watcher = *tracking.watchers[thread].file;
  const Opened pagemap(os::Text::of("/proc/", process::thread_table[thread].pid.load(), "/pagemap"),
                       O_RDONLY);
  const ByteRange* part = scanned.data();
  for (const ByteRange& range : watched) {
    const bool is_doubtful = !watch(watcher, range, unwatched_);
    for (; part != scanned.data() + scanned.size() && part->begin < range.end; ++part) {
      const long result = is_in_huge_page(part->begin)
                              ? scan_huge_pages(pagemap, *part, is_doubtful, touched_, absent)
                              : scan_written(pagemap, *part, is_doubtful, written_);
      if (result == -EPERM && pagemap.is_open()) {
        unwatched_.push_back(*part);
      } else if (result != 0) {
        return false;
      }
    }
  }
  return true;
}

bool Tracker::scan(std::span<const ByteRange> watched, std::span<const ByteRange> scanned) {
  written_.clear();
  touched_.clear();
  unwatched_.clear();
  bool is_complete = !tracking.has_missed_writes.exchange(false) && is_working_;
  const std::span<Thread> threads = process::all_threads();
  is_working_ = !watched.empty() && std::ranges::all_of(threads, [](const Thread& thread) {
    return !can_write(thread) || has_watcher(thread.index());
  });
  if (!is_working_) return false;
  os::ScopedArray<ByteRange> absent;
  os::ScopedArray<ThreadIndex> lacking;  // For each of those.
  aside(Copies::kKept, [&] {
    for (const Thread& thread : threads) {
      const bool is_scanned =
          !has_watcher(thread.index()) || scan_process(thread.index(), watched, scanned, absent);
      while (lacking.size() < absent.size()) lacking.push_back(thread.index());
      if (is_scanned) continue;
      is_complete = false;
      if (can_write(thread)) is_working_ = false;
      if (!can_write(thread)) tracking.watchers[thread.index()].is_open = false;
    }
  });
  for (size_t i = 0; i < absent.size(); ++i) {
    touched_.push_back(absent[i]);
    // Otherwise those that only other threads use would be absent at every scan.
    map_huge_pages_in(process::thread_table[lacking[i]], absent[i]);
  }
  for (const Thread& thread : threads) {
    if (thread.live()) note_call_under_way(thread);
  }
  return is_complete;
}

}  // namespace nv::resume

#include "features/resume/loading/loader.h"

#include <sys/resource.h>

#include "features/resume/image/manifest.h"
#include "features/resume/job.h"
#include "features/resume/progress_line.h"
#include "process/life/death.h"
#include "process/memory/change.h"
#include "process/memory/withheld.h"
#include "process/observer.h"

namespace nv::resume {
namespace {

constexpr Duration kLoadingTick = 20ms;
constexpr std::string_view kUnloaded = "memory that is still being loaded";

bool leaves_core(int signal) {
  constexpr int kDumping[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                              SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_CORE, &limit);
  return limit.rlim_cur != 0 && std::ranges::count(kDumping, signal) != 0;
}

struct Loader final : process::Supplier, process::Observer {
  std::span<Piece> pieces;
  std::atomic<size_t> missing{0};
  std::atomic<ptrdiff_t> awaited{0};  // It may lag behind the pieces' states.
  os::Event asked;
  bool is_withheld = false;

  Piece* first_ending_after(Address address) const {
    return std::to_address(
        std::ranges::upper_bound(pieces, address, {}, [](const Piece& each) { return each.keys.end; }));
  }
  Piece* end() const { return pieces.data() + pieces.size(); }

  ByteRange ask_for(ByteRange range) override {
    for (Piece* piece = first_ending_after(range.begin); piece != end() && piece->keys.begin < range.end;
         ++piece) {
      Piece::State found = Piece::kMissing;
      if (piece->state.compare_exchange_strong(found, Piece::kAwaited)) {
        ++awaited;
        asked.notify();
      }
      if (found != Piece::kThere) return {std::max(range.begin, piece->keys.begin), range.end};
    }
    return {};
  }

  ByteRange arrived_around(ByteRange range) override {
    constexpr ptrdiff_t kFarthest = 256;
    if (missing == 0) return process::kAllMemory;
    const Piece* const first = first_ending_after(range.begin);
    const Piece* low = first;
    while (low != pieces.data() && low[-1].state == Piece::kThere && first - low < kFarthest) --low;
    const Piece* high = first;
    while (high != end() &&
           (high->keys.begin < range.end || (high->state == Piece::kThere && high - first < kFarthest)))
      ++high;
    return {low == pieces.data() ? 0 : low[-1].keys.end,
            high == end() ? process::kAllMemory.end : high->keys.begin};
  }

  // Each thread comes here before it pauses, so no snapshot has memory that is withheld.
  void follow() override {
    if (process::supplier != nullptr && missing == 0) process::bring_in(process::kAllMemory);
  }

  void program_dying(int signal) override {
    if (process::supplier != nullptr && leaves_core(signal)) process::bring_in(process::kAllMemory);
  }
};
NV_SHARED_STATE(Loader, loader, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The search goes round from the last piece, since a program tends to go on from what it has just touched.
size_t find_piece(size_t from, Piece::State state) {
  const size_t count = loader.pieces.size();
  for (size_t step = 0; step < count; ++step) {
    if (loader.pieces[(from + step) % count].state == state) return (from + step) % count;
  }
  return count;
}

void load_piece(Pages& pages, Piece& piece) {
  store::Error error;
  bool is_loaded = false;
  process::memfd->with_descriptor(
      [&](int memory) { is_loaded = pages.load(piece.keys, memory, piece.keys.begin, error); });
  // A job that has finished removes its store, and has not needed the piece.
  if (!is_loaded && process::program_is_exiting()) os::sleep_for_ever();
  if (!is_loaded) refuse(error.message);
  --loader.missing;
  if (piece.state.exchange(Piece::kThere) == Piece::kAwaited) --loader.awaited;
  ++loader.arrivals;
  os::futex_wake(loader.arrivals);
}

// The disk works on the pieces up to `expected` already.
void read_ahead(const Pages& pages, size_t index, size_t& expected) {
  const size_t end = std::min(index + kPiecesAhead, loader.pieces.size());
  if (expected < index || expected > end) expected = index;
  for (; expected < end; ++expected) {
    if (loader.pieces[expected].state != Piece::kThere) pages.expect(loader.pieces[expected].keys);
  }
}

}  // namespace

void withhold_backlog(const Backlog& backlog) {
  loader.pieces = backlog.pieces;
  loader.missing = backlog.pieces.size();
  loader.awaited = 0;
  std::construct_at(&loader.asked);
  if (backlog.pieces.empty()) return;
  os::ScopedArray<ByteRange> ranges;
  for (Reader reader(*process::memfd, Section::kDeferrable); !reader.is_done();) {
    const auto range = reader.take<ByteRange>();
    const Piece* piece = loader.first_ending_after(range.begin);
    if (piece != loader.end() && piece->keys.overlaps(range)) ranges.push_back(range);
  }
  process::observers.add(loader);
  loader.is_withheld = process::withhold(loader, ranges, backlog.most_mappings);
}

void begin_backlog(Pages& pages) {
  if (loader.missing == 0) return;
  publish_obstacle(kUnloaded);
  if (!loader.is_withheld) load_backlog(pages, [] { return true; });
}

void load_backlog(Pages& pages, bool (*tend)()) {
  if (loader.missing == 0) return;
  ProgressLine line("loading the job");
  size_t total = 0;
  for (const Piece& piece : loader.pieces) total += piece.keys.size();
  size_t done = 0;
  size_t last = 0;
  size_t expected = 0;
  bool wants_all = options.load != Load::kDemand;
  for (Duration tended{}; loader.missing != 0;) {
    if (os::now() - tended >= kLoadingTick) {
      wants_all |= tend();
      tended = os::now();
    }
    const uint32_t ticket = loader.asked.ticket();
    size_t next = loader.awaited > 0 ? find_piece(last, Piece::kAwaited) : loader.pieces.size();
    if (next == loader.pieces.size() && wants_all) next = find_piece(last, Piece::kMissing);
    if (next == loader.pieces.size()) {
      loader.asked.wait(ticket, kLoadingTick);
      continue;
    }
    read_ahead(pages, last = next, expected);
    load_piece(pages, loader.pieces[next]);
    done += loader.pieces[next].keys.size();
    if (wants_all) line.show(done, total);
  }
  withdraw_obstacle(kUnloaded);
  ++process::world_changes;
}

}  // namespace nv::resume

#include "features/resume/saving/saver.h"

#include <unistd.h>

#include "arch/copy.h"
#include "features/resume/committer.h"
#include "features/resume/image/keys.h"
#include "features/resume/progress_line.h"
#include "features/resume/saving/memory_left.h"
#include "os/files/status.h"
#include "process/memory/change.h"
#include "process/safepoint.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

using store::Page;

// The copies of a smaller job take about as long as the rest of a pause.
constexpr size_t kLeastPagesForLooking = 4 * kMiB / kPageSize;
constexpr int kMostRounds = 3;
constexpr size_t kMostCachedCopies = 64 * kMiB / kPageSize;
// A pause that need not sum all of memory is worth keeping this much shorter.
constexpr size_t kWeightOfTracked = 16;
// One chunk in so many gets another chance each time. Otherwise a page would stay hot that was once written
// just before a pause, and is now written once between any two.
constexpr size_t kLooksForCooling = 32;

bool has(PageMask pages, size_t page) { return (pages >> page & 1) != 0; }

Source memory() { return {*process::memfd, kKeysOfMemory}; }

// A few of the pages that are about to be written ahead, which show whether the job is rewriting them all.
class Probes {
 public:
  void add(Address key) { probes_.push_back({key, sum_at(key)}); }
  bool have_mostly_changed() {
    const size_t changed =
        std::ranges::count_if(probes_, [&](Probe probe) { return sum_at(probe.key) != probe.sum; });
    return changed > probes_.size() * 3 / 4;
  }

 private:
  struct Probe {
    Address key;
    uint64_t sum;
  };

  uint64_t sum_at(Address key) {
    process::memfd->read_padded(&page_, sizeof page_, key);
    return store::page_checksum(page_);
  }

  os::ScopedArray<Probe> probes_;
  Page page_{};
};

}  // namespace

size_t resident_pages() { return process::memfd->disk_usage() / kPageSize; }

// Calls visit(page, contents) for each of the pages, except for holes that are not stored.
template <class Visit>
void Saver::read(const Source& source, ChunkIndex index, PageMask pages, const Page* window, Visit visit) {
  const size_t offset = table_[index].key() - source.keys.begin;
  const PageMask stored = pages & table_.state(index).stored;
  const PageMask mapped = window != nullptr ? stored & table_.state(index).mappable : 0;
  PageMask copied = stored & ~mapped;
  for_each_run_in(pages & ~stored, [&](size_t first, size_t count) {
    const ByteRange data =
        source.file.from_next_data(ByteRange::sized(offset + first * kPageSize, count * kPageSize));
    if (!data.empty())
      copied |= mask_of((data.begin - offset) / kPageSize, data.whole_pages().size() / kPageSize);
  });
  for_each_run_in(copied, [&](size_t first, size_t count) {
    const long result =
        source.file.read_padded(&scratch_[first], count * kPageSize, offset + first * kPageSize);
    if (result != 0) fail(result);
  });
  for_each_run_in(mapped | copied, [&](size_t first, size_t count) {
    for (size_t page = first; page < first + count; ++page)
      visit(page, has(mapped, page) ? window[page] : scratch_[page]);
  });
}

void Saver::copy(ChunkIndex index, size_t page, const Page& contents) {
  if (copies_.room() == 0) {
    const size_t kept = copies_.size() - PageCopies::kFewest;
    write(kept, copies_.size());
    copies_.keep(kept);
  }
  Page& place = copies_.add(index, page);
  copies_.size() > kMostCachedCopies ? arch::stream_page(place, contents) : void(place = contents);
}

// The sum is the copy's, since the committer itself changes some of the memory during a pause.
void Saver::write(size_t first, size_t end) {
  for (size_t number = first; number < end; ++number) {
    const auto [index, page] = copies_.origin(number);
    const uint64_t sum = store::page_checksum(copies_.page(number));
    ChunkState& state = table_.state(index);
    const PageMask bit = mask_of(page, 1);
    state.mappable = sum != 0 ? state.mappable | bit : state.mappable & ~bit;
    if (sum == table_[index].sums[page]) continue;
    if (is_in_snapshot_) state.hot |= bit;
    tally_.changed += has(state.fresh, page) ? 0 : 1;
    tally_.added += has(state.stored, page) ? 0 : 1;
    table_.replace(index, page, sum);
    if (sum != 0) writer_.add(table_[index].slots[page], copies_.page(number));
  }
  writer_.flush();
}

// One page of the chunk speaks for the rest.
std::optional<size_t> Saver::find_changed_sample(ChunkIndex index, PageMask among) {
  std::optional<size_t> changed;
  read(memory(), index, mask_of((samples_ += 37) % kChunkPages, 1) & among, nullptr,
       [&](size_t page, const Page& contents) {
         if (store::page_checksum(contents) != table_[index].sums[page]) changed = page;
       });
  return changed;
}

size_t Saver::estimate_rewritten() {
  constexpr size_t kMostSamples = 1024;
  const size_t count = table_.map().chunks().size();
  const size_t stride = count / kMostSamples + 1;
  size_t changed = 0;
  for (ChunkIndex index = 0; index < count; index += stride) {
    if (kKeysOfMemory.contains(table_[index].key()) && find_changed_sample(index, table_.state(index).stored))
      changed += stride * kChunkPages;
  }
  return changed;
}

Saver::Outlook Saver::estimate() {
  Outlook outlook{};
  for (const ChunkIndex index : survey_.chunks()) {
    ChunkState& state = table_.state(index);
    if (state.is_tracked) {
      outlook.work += kWeightOfTracked * std::popcount(state.suspect & ~state.hot);
    } else if (const std::optional<size_t> page = find_changed_sample(index, ~state.hot)) {
      if (has(state.fresh, *page)) state.hot = state.likely |= state.fresh;
      outlook.work += std::popcount(~state.hot);
      outlook.copies += std::popcount(~state.hot);
    }
    outlook.copies += std::popcount(state.likely);
  }
  return outlook;
}

// A page that has changed again since it was written ahead is hot. So are all, if most have changed again
// before half have been written.
void Saver::write_ahead(bool (*is_unwanted)()) {
  constexpr size_t kProbes = 32;
  constexpr size_t kChunksBetweenLooks = 64;
  os::ScopedArray<ChunkIndex> cold;
  for (const ChunkIndex index : survey_.chunks()) {
    if ((table_.state(index).suspect & ~table_.state(index).hot) != 0) cold.push_back(index);
  }
  Probes probes;
  for (size_t place = 0; place < cold.size(); place += cold.size() / kProbes + 1) {
    const ChunkState& state = table_.state(cold[place]);
    const size_t skipped = place * 37 % kChunkPages;
    const size_t page =
        (skipped + std::countr_zero(std::rotr(state.suspect & ~state.hot, static_cast<int>(skipped)))) %
        kChunkPages;
    probes.add(table_[cold[place]].key() + page * kPageSize);
  }
  bool is_vain = false;
  for (size_t done = 0; done < cold.size() && !is_unwanted() && !writer_.has_failed(); ++done) {
    const ChunkIndex index = cold[done];
    ChunkState& state = table_.state(index);
    if (!is_vain && (done + 1) % kChunksBetweenLooks == 0 && done < cold.size() / 2)
      is_vain = probes.have_mostly_changed();
    if (is_vain) state.hot |= state.suspect;
    read(memory(), index, state.suspect & ~state.hot, nullptr, [&](size_t page, const Page& contents) {
      if (store::page_checksum(contents) == table_[index].sums[page]) {
        state.mappable |= mask_of(page, 1) & state.stored;
      } else if (has(state.fresh, page)) {
        state.hot |= mask_of(page, 1);
      } else {
        copy(index, page, contents);
      }
    });
    state.likely = state.suspect &= state.hot;
  }
  write(0, copies_.size());
  copies_.keep(0);
}

// Spares the pause those faults.
void Saver::map_suspects() {
  for (const ChunkIndex index : survey_.chunks()) {
    const ChunkState& state = table_.state(index);
    const PageMask pages = state.suspect & state.stored & state.mappable;
    const Page* window = pages != 0 ? survey_.window_on(index) : nullptr;
    if (window == nullptr || UnmappedWrites::has_later(table_[index].key())) continue;
    for_each_run_in(pages, [&](size_t first, size_t count) {
      for (const Page& page : std::span(window + first, count))
        static_cast<void>(*static_cast<const volatile uint64_t*>(page.data()));
    });
  }
}

void Saver::look_ahead(bool (*is_unwanted)()) {
  const size_t resident = resident_pages();
  if (resident < kLeastPagesForLooking) return;
  for (size_t index = looks_++ % kLooksForCooling; index < table_.map().chunks().size();
       index += kLooksForCooling)
    table_.state(index).hot = 0;
  Outlook outlook{SIZE_MAX, 0};
  for (int round = 0;; ++round) {
    survey_.take();
    const size_t before = std::exchange(outlook, estimate()).work;
    if (is_unwanted()) return;
    const bool is_little = outlook.work <= std::max(resident / 8, kLeastPagesForLooking);
    if (is_little || outlook.work > before / 2 || round == kMostRounds) break;
    write_ahead(is_unwanted);
  }
  map_suspects();
  const size_t most = std::max(resident_pages(), table_.stored_pages()) + kLeastPagesForLooking;
  copies_.prepare(outlook.copies + outlook.copies / 8, std::min(most, PageCopies::affordable()));
}

void Saver::copy_suspects(const Source& source, ChunkIndex index, const Page* window) {
  ChunkState& state = table_.state(index);
  const PageMask likely = std::exchange(state.likely, 0);
  state.hot = 0;
  read(source, index, std::exchange(state.suspect, 0), window, [&](size_t page, const Page& contents) {
    if (has(likely, page) || store::page_checksum(contents) != table_[index].sums[page]) {
      copy(index, page, contents);
    } else {
      state.mappable |= mask_of(page, 1) & state.stored;
    }
  });
}

void Saver::begin_snapshot() {
  is_in_snapshot_ = true;
  survey_.take();
  ProgressLine progress("stopping");
  for (size_t done = 0; const ChunkIndex index : survey_.chunks()) {
    done += kChunkSize;
    if (is_stopping()) progress.show(done, survey_.chunks().size() * kChunkSize);
    const ChunkState& state = table_.state(index);
    copy_suspects(memory(), index,
                  (state.suspect & state.mappable) != 0 ? survey_.window_on(index) : nullptr);
  }
  searches_before_ = table_.searches();
}

void Saver::fail(long result) {
  store::Error error;
  error.set(result, "cannot read a file that is saved with the job: ", os::Errno{result});
  writer_.fail(error);
}

void Saver::save(int descriptor, ByteRange keys) {
  if (descriptor < 0) return fail(descriptor);
  if (static_cast<size_t>(os::status_of(descriptor).st_size) > keys.size()) return fail(-EFBIG);
  os::DescriptorSlot slot;
  slot.number = descriptor;
  os::File file;
  file.borrow(slot);
  const long position = file.call(SYS_lseek, 0, SEEK_CUR);
  os::ScopedArray<ChunkIndex> found;
  table_.search({file, keys}, found);
  for (const ChunkIndex index : found) {
    table_.state(index).suspect = kWholeChunk;
    copy_suspects({file, keys}, index, nullptr);
  }
  file.call(SYS_lseek, position, SEEK_SET);
  file.forget();
}

void Saver::end_snapshot() { table_.drop_unseen(kKeysOfFiles, searches_before_); }

// If the job grows towards its limit meanwhile, it waits until the copies have gone.
void Saver::write_copies() {
  constexpr size_t kStep = 2 * PageCopies::kFewest;
  constexpr size_t kLeastLeft = 128 * kMiB;
  std::optional<process::WorldStop> stop;
  ProgressLine progress("committing before the stop");
  for (size_t first = 0; first < copies_.size(); first += kStep) {
    const size_t end = std::min(first + kStep, copies_.size());
    if (first == 0) copies_.release(copies_.size(), copies_.size() + copies_.room());
    if (end < copies_.size() && !stop && memory_left() < kLeastLeft)
      stop.emplace(process::Caller::kBackgroundThread, 100ms);
    write(first, end);
    copies_.release(first, end);
    if (is_stopping()) progress.show(end * kPageSize, copies_.size() * kPageSize);
  }
  copies_.release_all();
  is_in_snapshot_ = false;
}

}  // namespace nv::resume

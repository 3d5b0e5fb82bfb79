#include "features/resume/saving/survey.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "features/resume/identity/library_copy.h"
#include "features/resume/image/keys.h"
#include "features/resume/options.h"
#include "features/resume/saving/huge_pages.h"
#include "process/memory/change.h"

namespace nv::resume {
namespace {

// Each run may split a mapping in three, in every process.
constexpr size_t kShortestRun = 2 * kMiB;
constexpr size_t kMostRuns = 4096;
// Protecting a chunk with more would only make the job fault.
constexpr int kMostHotPages = 48;

void extend_or_add(os::Array<ByteRange>& runs, ByteRange range) {
  if (!runs.empty() && runs.back().end == range.begin) {
    runs.back().end = range.end;
  } else {
    runs.push_back(range);
  }
}

bool has_addresses_to_spare() {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_AS, &limit);
  return limit.rlim_cur == RLIM_INFINITY;
}

}  // namespace

// The library's own state is written by processes that have no thread, and so no watcher.
void Survey::choose_ranges() {
  const ByteRange library = library_range();
  os::ScopedArray<ByteRange> runs;
  for (const ChunkIndex index : chunks_) {
    const ByteRange range = ByteRange::sized(table_[index].key(), kChunkSize);
    if (!range.overlaps(library) && !range.overlaps(os::kPrivateZone)) extend_or_add(runs, range);
  }
  const size_t shortest = options.tracking == Options::kKernel ? 0 : kShortestRun;
  watched_.clear();
  scanned_.clear();
  for (const ByteRange& run : runs) {
    if (run.size() < shortest || watched_.size() == kMostRuns) continue;
    watched_.push_back(run);
    for (Address key = run.begin; key < run.end; key += kChunkSize) {
      // Protecting a part of a huge page would split it.
      const bool is_huge = is_in_huge_page(key);
      if (!is_huge && std::popcount(table_.state(*table_.find(key)).hot) > kMostHotPages) continue;
      if (!scanned_.empty() && is_in_huge_page(scanned_.back().begin) != is_huge)
        scanned_.push_back({key, key});
      extend_or_add(scanned_, ByteRange::sized(key, kChunkSize));
    }
  }
}

template <class Visit>
void Survey::for_each_part(std::span<const ByteRange> ranges, Visit visit) {
  for (const ByteRange& range : ranges) {
    for (Address key = align_down(range.begin, kChunkSize); key < range.end; key += kChunkSize) {
      const ByteRange part = range & ByteRange::sized(key, kChunkSize);
      if (const std::optional<ChunkIndex> index = table_.find(key))
        visit(table_.state(*index), mask_of((part.begin - key) / kPageSize, part.size() / kPageSize));
    }
  }
}

// A scan says something only of the chunks that the one before has protected.
void Survey::take() {
  unmapped_.collect();
  for (const ChunkIndex index : chunks_) {
    if (unmapped_.has(table_[index].key())) table_.state(index).mappable = 0;
  }
  const uint64_t searches = table_.searches();
  table_.search({*process::memfd, kKeysOfMemory}, chunks_);
  table_.drop_unseen(kKeysOfMemory, searches);
  choose_ranges();
  const std::span<const ByteRange> scanned(scanned_.begin(), scanned_.size());
  const bool is_complete = tracker_.scan({watched_.begin(), watched_.size()}, scanned);
  if (is_complete) {
    for_each_part(tracker_.written(), [](ChunkState& state, PageMask pages) {
      if (state.is_tracked) state.likely |= pages;
    });
  }
  for_each_part(tracker_.touched(), [](ChunkState& state, PageMask pages) { state.suspect |= pages; });
  const ByteRange* part = scanned.data();
  for (const ChunkIndex index : chunks_) {
    const Address key = table_[index].key();
    ChunkState& state = table_.state(index);
    while (part != scanned_.end() && part->end <= key) ++part;
    const bool is_scanned = tracker_.is_working() && part != scanned_.end() && part->contains(key);
    const bool is_known = std::exchange(state.is_tracked, is_scanned) && is_scanned && is_complete;
    state.hot |= state.likely & state.fresh;
    state.suspect |= is_known && !unmapped_.has(key) ? state.likely : kWholeChunk;
    state.likely |= state.suspect & state.hot;
  }
  for_each_part(tracker_.unwatched(), [](ChunkState& state, PageMask /*pages*/) {
    state.suspect = kWholeChunk;
    state.is_tracked = false;
  });
}

const store::Page* Survey::window_on(ChunkIndex index) {
  constexpr size_t kMostWindows = 8192;
  const Address key = table_[index].key();
  if (os::kPrivateZone.contains(key)) return nullptr;
  const Address base = align_down(key, kWindowSize);
  Address& window = windows_[base];
  if (window == 0 && window_count_ < kMostWindows && has_addresses_to_spare()) {
    ++window_count_;
    const long place = os::reserve_private(kWindowSize);
    if (os::failed(place)) return nullptr;
    if (!os::failed(process::memfd->map(place, kWindowSize, PROT_READ, MAP_SHARED | MAP_FIXED, base)))
      window = place;
    for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP}) os::sys(SYS_madvise, place, kWindowSize, advice);
  }
  return window != 0 ? at<const store::Page>(window + (key - base)) : nullptr;
}

}  // namespace nv::resume

// Loading the image into the working copy: a chunk when it is first touched, and ahead of a program that
// goes through them in order.
//
// Whoever claims a chunk loads it, and no view shows it before all of it has been verified. Reading ahead
// reports no failure. It leaves the chunk to a thread that needs it, if any ever does.
#include <sys/mman.h>

#include "commit/flusher.h"
#include "commit/huge_pages.h"
#include "commit/segments/extents.h"
#include "commit/source.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr size_t kPieceSize = WorkingCopy::kSmallestChunk;
constexpr size_t kPiecePages = kPieceSize / kPageSize;
constexpr size_t kBlockSize = kHugePageSize;
constexpr size_t kBlockPages = kBlockSize / kPageSize;
constexpr size_t kFurthestAhead = 32 * kMiB;

// kWanted is on the first chunk of a window that should be read ahead.
enum class ChunkState : uint8_t { kStored, kWanted, kLoading, kLoaded, kUsed };

struct Loading {
  std::array<std::atomic<ChunkState>, WorkingCopy::kMaxChunks> chunks{};
  std::atomic<bool> has_wanted{false};
  os::Event settled;
};
NV_SHARED_STATE(Loading, loading, /*fork=*/os::kReset, /*resume=*/os::kKept);

// Whole chunks that are also whole blocks.
size_t window_size() { return std::max(kBlockSize, working_copy.chunk_size); }

ByteRange window_around(Address address) {
  return ByteRange::sized(align_down(address, window_size()), window_size());
}

std::span<std::atomic<ChunkState>> states_of(ByteRange chunks) {
  return std::span(loading.chunks).subspan(chunk_of(chunks.begin), chunks.size() / working_copy.chunk_size);
}

bool is_all_stored(ByteRange range) {
  return std::ranges::any_of(working_copy.stored,
                             [&](ByteRange part) { return (part & range).size() == range.size(); });
}

bool claim(std::atomic<ChunkState>& state) {
  for (ChunkState seen = state; seen < ChunkState::kLoading;) {
    if (state.compare_exchange_weak(seen, ChunkState::kLoading)) return true;
  }
  return false;
}

void settle(std::span<std::atomic<ChunkState>> claimed, bool is_loaded) {
  for (std::atomic<ChunkState>& state : claimed)
    state = is_loaded ? ChunkState::kLoaded : ChunkState::kStored;
  loading.settled.notify();
}

bool copy_piece(PageIndex first, os::Array<Page>& pages, store::Error& error) {
  if (pages.empty()) {
    pages.resize(kPiecePages);
    os::sys(SYS_madvise, pages.begin(), kPieceSize, MADV_POPULATE_WRITE);
  }
  if (!the_store->image().read_verified(first, {pages.begin(), pages.size()}, error)) return false;
  for (size_t page = 0, end = 0; page < pages.size(); page = end + 1) {
    for (end = page; end < pages.size() && !os::is_zero(&pages[end], kPageSize);) ++end;
    if (end != page)
      check_loading(
          working_file->write_at(&pages[page], (end - page) * kPageSize, file_offset_of(first + page)));
  }
  page_policy->piece_loaded(first);
  return true;
}

bool copy_pieces(ByteRange range, store::Error& error) {
  if (sourcing.source != nullptr) return sourcing.source->load(range, file_offsets_of(range).begin, error);
  os::ScopedArray<Page> buffer;
  for (Address next = range.begin; next < range.end; next += kPieceSize) {
    next = align_down(the_store->image().next_data({next, range.end}), kPieceSize);
    if (next < range.end && !copy_piece(store::page_of(next), buffer, error)) return false;
  }
  return true;
}

// In a huge page, the zeros take memory too.
bool is_dense(ByteRange block, store::Error& error) {
  std::array<uint64_t, kBlockPages> sums{};
  return the_store->image().read_sums(store::page_of(block.begin), sums, error) &&
         static_cast<size_t>(std::ranges::count(sums, 0)) <= kBlockPages / 8;
}

// The disk writes straight into one huge page, which a view then maps with one fault. The flusher has no
// view, so this makes a mapping of its own.
bool read_in_place(ByteRange block, store::Error& error) {
  const long room = os::reserve_private(2 * kBlockSize);
  if (os::failed(room)) return false;
  const Address address = align_up(static_cast<Address>(room), kBlockSize);
  const ByteRange offsets = file_offsets_of(block);
  bool is_read = !os::failed(
      working_file->map(address, kBlockSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, offsets.begin));
  os::sys(SYS_madvise, room, 2 * kBlockSize, MADV_DONTFORK);
  const std::span pages(at<Page>(address), kBlockPages);
  is_read = is_read && make_huge(block.begin, address) &&
            the_store->image().read_in_bulk(store::page_of(block.begin), pages, error);
  os::unmap_private(at(room), 2 * kBlockSize);
  if (!is_read) check_loading(working_file->zero(offsets));
  for (size_t page = 0; is_read && page < kBlockPages; page += kPiecePages)
    page_policy->piece_loaded(store::page_of(block.begin) + page);
  return is_read;
}

bool load_block(ByteRange block) {
  store::Error unreported;
  const bool may_be_huge = has_log() && are_huge_pages_worth_asking() && is_dense(block, unreported);
  return (may_be_huge && read_in_place(block, unreported)) || copy_pieces(block, unreported);
}

// Does nothing if any of its chunks has been claimed.
void load_window(ByteRange window) {
  const std::span states = states_of(window);
  size_t claimed = 0;
  while (claimed < states.size() && claim(states[claimed])) ++claimed;
  if (claimed == 0) return;
  bool is_loaded = claimed == states.size();
  for (Address block = window.begin; is_loaded && block < window.end; block += kBlockSize)
    is_loaded = load_block(ByteRange::sized(block, kBlockSize));
  settle(states.first(claimed), is_loaded);
}

// Returns false if the chunk is loaded. While another loads it, this one works ahead.
bool claim_or_await(std::atomic<ChunkState>& state) {
  for (;;) {
    const uint32_t ticket = loading.settled.ticket();
    if (state >= ChunkState::kLoaded) return false;
    if (claim(state)) return true;
    if (state == ChunkState::kLoading && !read_ahead()) loading.settled.wait(ticket);
  }
}

void load_chunk(size_t chunk) {
  if (!claim_or_await(loading.chunks[chunk])) return;
  load_place(range_of_chunk(chunk));
  settle({&loading.chunks[chunk], 1}, true);
}

ByteRange shifted(ByteRange window, ptrdiff_t windows) {
  return ByteRange::sized(window.begin + windows * window.size(), window.size());
}

bool is_used(ByteRange window) {
  return is_all_stored(window) &&
         std::ranges::all_of(states_of(window), [](ChunkState state) { return state == ChunkState::kUsed; });
}

// Reads ahead by half of what the program has used behind the window, so one that touches little loads
// little. Returns whether it has used any.
bool follow_stream(ByteRange window, ptrdiff_t direction) {
  const auto most = static_cast<ptrdiff_t>(std::max<size_t>(2, kFurthestAhead / window.size()));
  ptrdiff_t behind = 0;
  while (behind < 2 * most && is_used(shifted(window, -direction * (behind + 1)))) ++behind;
  bool wants_more = false;
  for (ptrdiff_t ahead = 1; ahead <= behind / 2; ++ahead) {
    const ByteRange next = shifted(window, direction * ahead);
    if (!is_all_stored(next)) break;
    ChunkState expected = ChunkState::kStored;
    wants_more |= states_of(next).front().compare_exchange_strong(expected, ChunkState::kWanted);
  }
  if (wants_more) {
    loading.has_wanted = true;
    wake_flusher();
  }
  return behind != 0;
}

// Returns what has been loaded: the chunk, or all of its window if the program is likely to want that.
ByteRange load_for_use(size_t chunk) {
  const ByteRange own = range_of_chunk(chunk);
  const ByteRange window = window_around(own.begin);
  const bool has_window = is_all_stored(window);
  if (has_window && (follow_stream(window, 1) || follow_stream(window, -1) || own.size() == window.size()))
    load_window(window);
  load_chunk(chunk);
  const auto is_loaded = [](ChunkState state) { return state >= ChunkState::kLoaded; };
  return has_window && std::ranges::all_of(states_of(window), is_loaded) ? window : own;
}

}  // namespace

void load_place(ByteRange place) {
  if (store::Error error; !copy_pieces(place, error)) os::fatal(explained(error));
}

void load_piece(PageIndex first) {
  static_assert(kPieceSize == kExtentSize);
  if (sourcing.source != nullptr)
    return load_place(ByteRange::sized(store::address_of_page(first), kPieceSize));
  os::ScopedArray<Page> buffer;
  if (store::Error error; !copy_piece(first, buffer, error)) os::fatal(explained(error));
}

bool read_ahead() {
  if (!loading.has_wanted.exchange(false)) return false;
  const auto* wanted = std::find(loading.chunks.begin(), loading.chunks.end(), ChunkState::kWanted);
  if (wanted == loading.chunks.end()) return false;
  loading.has_wanted = true;
  load_window(window_around(range_of_chunk(wanted - loading.chunks.begin()).begin));
  return true;
}

void load_range(ByteRange range) { for_each_stored_chunk(range, load_chunk); }

bool make_readable(ByteRange range) {
  bool changed = false;
  for_each_stored_chunk(range, [&](size_t chunk) {
    if (own_view.readable_chunks[chunk]) return;
    // Chunks that the thread could read already may have pages open.
    const ByteRange loaded = load_for_use(chunk);
    bool is_all_hidden = true;
    for_each_stored_chunk(loaded, [&](size_t each) { is_all_hidden &= !own_view.readable_chunks[each]; });
    const ByteRange shown = is_all_hidden ? loaded : range_of_chunk(chunk);
    protect(shown, PROT_READ);
    for_each_stored_chunk(shown, [](size_t each) {
      own_view.readable_chunks[each] = true;
      loading.chunks[each] = ChunkState::kUsed;
    });
    changed = true;
  });
  return changed;
}

void reload_chunks(ByteRange range) {
  for_each_stored_chunk(range, [&](size_t chunk) {
    if (loading.chunks[chunk] >= ChunkState::kLoaded) load_place(range & range_of_chunk(chunk));
  });
}

void forget_loaded_chunks() { std::ranges::fill(loading.chunks, ChunkState::kStored); }

void drop_from_image(ByteRange range) {
  for_each_stored_chunk(range, [&](size_t chunk) {
    if ((range & range_of_chunk(chunk)).size() != working_copy.chunk_size) return load_chunk(chunk);
    if (claim_or_await(loading.chunks[chunk])) settle({&loading.chunks[chunk], 1}, true);
  });
}

}  // namespace nv::commit

#include "commit/shared/shared_pages.h"

#include <sys/mman.h>

#include "commit/segments/restrictions.h"
#include "commit/files/loans.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"
#include "commit/shared/writers.h"

namespace nv::commit {
namespace {

constexpr uint8_t kDirty = 1;   // Since the last snapshot.
constexpr uint8_t kFrozen = 2;  // The commit needs what it held at the snapshot.
constexpr uint8_t kSaved = 4;   // That is at kSavedPagesOffset.
// Each stripe opened apart from its neighbours is a mapping, and vm.max_map_count is about 65,000.
constexpr size_t kMostOpenings = 8192;

constinit std::atomic<uint8_t> stripes[store::kSpaceSize / kStripeSize] = {};
constinit os::Lock stripe_locks[64];
constinit std::atomic<uint32_t> snapshots{0};
constinit std::atomic<bool> unprotected{false};

struct View {
  uint32_t snapshot = 0;
  bool unprotected = false;
  size_t openings = 0;
  // Some of the stripes that are open, so that a system call on one of them needs no mprotect.
  std::array<Address, 128> recent{};
  std::array<ByteRange, 8> buffers{};
  size_t buffer_count = 0;
  bool buffers_unknown = false;
};
NV_PER_THREAD View view;

size_t stripe_number(Address address) { return offset_of(address) / kStripeSize; }
bool is_frame(Address stripe) { return store::is_in_frame(store::page_of(stripe)); }
std::atomic<uint8_t>& state_of(Address stripe) {
  static_assert(kStripeSize == kFrameSize);
  return is_frame(stripe) ? frame_holding(store::page_of(stripe)).stripe : stripes[stripe_number(stripe)];
}
os::Lock& lock_of(Address stripe) { return stripe_locks[stripe_number(stripe) % std::size(stripe_locks)]; }
ByteRange whole_stripes(ByteRange range) {
  return {align_down(range.begin, kStripeSize), align_up(range.end, kStripeSize)};
}

void check(long result) {
  if (os::failed(result)) os::fatal("cannot copy persistent memory: ", os::Errno{result});
}

// Reading holes through a mapping would fill them, and the thread may have none of a frame.
void save(Address stripe) {
  const ByteRange offsets = ByteRange::sized(file_offset_of(store::page_of(stripe)), kStripeSize);
  for_each_working_data(offsets, [&](ByteRange data) {
    std::array<Page, 8> copy;
    for (size_t offset = data.begin; offset < data.end; offset += sizeof copy) {
      const size_t size = std::min(sizeof copy, data.end - offset);
      check(working_file->read_padded(&copy, size, offset));
      if (!os::is_zero(&copy, size))
        check(working_file->write_at(&copy, size,
                                     kSavedPagesOffset + offset_of(stripe) + (offset - offsets.begin)));
    }
    // The thread may have no right to see them.
    if (has_secrets) explicit_bzero(&copy, sizeof copy), os::clear_vector_registers();
  });
}

bool holds_books(Address stripe) {
  if (!is_frame(stripe)) return store::area_of(stripe) == store::kSpanArea;
  const Frame& frame = frame_holding(store::page_of(stripe));
  return frame.offset() < vault_table[frame.vault].books_size;
}

void freeze_books(os::Array<Address>& frozen) {
  const auto add = [&](Address stripe) {
    if (state_of(stripe).exchange(kFrozen) != kFrozen) frozen.push_back(stripe);
  };
  for (size_t i = 0, dirty = frozen.size(); i < dirty; ++i) {
    if (!is_frame(frozen[i]) || holds_books(frozen[i])) continue;
    const Frame& frame = frame_table[store::frame_of(store::page_of(frozen[i]))];
    if (frame.vault == 0 || store::is_file_vault(frame.vault)) continue;
    const size_t books = inspector->books_on(frame.offset(), vault_table[frame.vault].books_size);
    for (const size_t offset :
         {size_t{0}, std::max(books, kFrameSize) - kFrameSize, books, books + kPageSize}) {
      if (const FrameIndex found = find_frame(frame.vault, offset))
        load_frame(found), add(store::range_of_frame(found).begin);
    }
  }
  const ByteRange spans = used_part(store::kSpanArea);
  for (Address stripe = spans.begin; stripe < spans.end; stripe += kStripeSize)
    load_range({stripe, stripe + 1}), add(stripe);
  std::ranges::sort(frozen, {}, [](Address stripe) { return std::pair(holds_books(stripe), stripe); });
}

size_t frozen_offset_of(Address stripe, uint8_t state) {
  return (state & kSaved) != 0 ? kSavedPagesOffset + offset_of(stripe)
                               : file_offset_of(store::page_of(stripe));
}

void open_range(ByteRange range) {
  make_readable(range);
  mark_dirty(range);
  protect(range, PROT_READ | PROT_WRITE);
  ++view.openings;
}

void open_stripes(ByteRange range) {
  if (view.unprotected) return;
  range = whole_stripes(range);
  const auto recent = [](Address stripe) -> Address& {
    return view.recent[stripe_number(stripe) % view.recent.size()];
  };
  while (!range.empty() && recent(range.begin) == range.begin) range.begin += kStripeSize;
  if (range.empty()) return;
  if (view.openings == kMostOpenings) {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) open_range(used_part(area));
  }
  open_range(range);
  for (Address stripe = range.begin; stripe < range.end; stripe += kStripeSize) recent(stripe) = stripe;
}

}  // namespace

void mark_dirty(ByteRange range) {
  note_write();
  mark_dirty_for_others(range);
}

void mark_dirty_for_others(ByteRange range) {
  range = whole_stripes(range);
  for (Address stripe = range.begin; stripe < range.end; stripe += kStripeSize) {
    std::atomic<uint8_t>& state = state_of(stripe);
    if (state == kDirty || (!is_frame(stripe) && !may_write(stripe))) continue;
    const os::Locked locked(lock_of(stripe));
    const bool must_save = (state & (kFrozen | kSaved)) == kFrozen;
    if (must_save) save(stripe);
    state |= kDirty | (must_save ? kSaved : 0);
  }
}

void remember_buffer(ByteRange range) {
  if (view.buffer_count < view.buffers.size()) {
    view.buffers[view.buffer_count++] = range;
  } else {
    ByteRange& last = view.buffers.back();
    last = {std::min(last.begin, range.begin), std::max(last.end, range.end)};
  }
}

void shared_fault(Address address) {
  open_stripes({address, address + 1});
  populate_if_filling(address);
}

// A thread that has filled memory up to this stripe, from either side, will fill it too. One call then does
// the work of 64 faults, from Linux 5.14.
void populate_if_filling(Address address) {
  const ByteRange stripe = whole_stripes({address, address + 1});
  const Address neighbour = address < stripe.begin + kPageSize  ? stripe.begin - kPageSize
                            : address >= stripe.end - kPageSize ? stripe.end
                                                                : 0;
  unsigned char resident = 0;
  if (neighbour != 0 && os::sys(SYS_mincore, neighbour, kPageSize, &resident) == 0 && (resident & 1) != 0)
    os::sys(SYS_madvise, stripe.begin, stripe.size(), MADV_POPULATE_WRITE);
}

void begin_shared_buffers() {
  view.buffer_count = 0;
  self.writable = view.unprotected ? space : ByteRange{};
}

void open_shared_buffer(ByteRange range, Access access) {
  if (access == Access::kRead || view.unprotected) return;
  open_stripes(range);
  remember_buffer(range);
  self.writable = range;
}

void open_all_stripes() {
  view.buffers_unknown = true;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) open_stripes(used_part(area));
}

void write_shared_word(Address address, uint64_t word) {
  mark_dirty({address, address + 1});
  check(working_file->write_at(&word, sizeof word,
                               file_offset_of(store::page_of(address)) + address % kPageSize));
}

void discard_shared(ByteRange range) {
  // A frame may have been given fingerprints without its data.
  if (is_frame(range.begin)) mark_dirty(range);
  const ByteRange offsets = ByteRange::sized(file_offset_of(store::page_of(range.begin)), range.size());
  for_each_working_data(offsets, [&](ByteRange data) {
    mark_dirty(ByteRange::sized(range.begin + (data.begin - offsets.begin), data.size()));
    working_file->zero(data);
  });
}

void adopt_shared(PageIndex first, std::span<const Page> pages) {
  mark_dirty(ByteRange::sized(store::address_of_page(first), pages.size_bytes()));
  check(working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize));
}

void resume_shared() {
  const bool is_new = std::exchange(view.snapshot, snapshots) != snapshots;
  if (is_new && vault_client != nullptr) {
    protect_vaults_again();
    std::ranges::for_each(std::span(view.buffers).first(view.buffer_count), mark_dirty_in_vaults);
  }
  if (view.unprotected) return;
  if (unprotected) {
    ensure_view();
    make_readable(space);
    protect(space, PROT_READ | PROT_WRITE);
    view.unprotected = true;
    return;
  }
  if (!is_new || view.openings == 0) return;
  protect_view();
  if (view.buffers_unknown) remember_buffer(space);
  for (const ByteRange& buffer : std::span(view.buffers).first(view.buffer_count)) {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      const ByteRange part = buffer & used_part(area);
      if (part.empty()) continue;
      make_readable(part);
      mark_dirty(part);
    }
  }
  view = {view.snapshot};
  self.writable = {};
}

size_t close_shared_view() {
  if (view.unprotected) return 0;
  if (vault_client != nullptr) protect_vaults_again();
  const size_t openings = view.openings;
  if (openings != 0) protect_view();
  view = {view.snapshot};
  self.writable = {};
  return openings;
}

void protect_shared_view() {
  view.recent = {};
  view.unprotected ? protect(space, PROT_READ | PROT_WRITE) : protect_view();
}

void stop_protecting() {
  if (unprotected) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  // A commit that is under way must have its snapshot before writes stop being noticed.
  open_all_stripes();
  unprotected = true;
}

bool is_protecting() { return !unprotected; }

size_t count_dirty_stripes(size_t most) {
  size_t count = count_borrowers_stripes();
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    for (Address stripe = used.begin; stripe < used.end && count < most; stripe += kStripeSize) {
      count += (unprotected && !is_frame(stripe)) || (state_of(stripe) & kDirty) != 0 ? 1 : 0;
    }
  }
  return count;
}

void freeze_stripes(os::Array<Address>& frozen) {
  mark_borrowers_writes();
  ++snapshots;
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    const ByteRange used = used_part(area);
    ByteRange data;
    for (Address stripe = used.begin; stripe < used.end; stripe += kStripeSize) {
      // A hole has not been written, unless it was made by a discard, which marks it.
      if (unprotected && !is_frame(stripe) && data.end <= offset_of(stripe)) {
        data = working_file->next_data({offset_of(stripe), offset_of(used.end)});
        if (data.empty()) data = {offset_of(used.end), offset_of(used.end)};
      }
      const bool may_be_written = data.overlaps(ByteRange::sized(offset_of(stripe), kStripeSize));
      if (!may_be_written && state_of(stripe) == 0) continue;
      state_of(stripe) = kFrozen;
      frozen.push_back(stripe);
    }
  }
  if (inspector != nullptr) freeze_books(frozen);
}

bool peek_frozen(ByteRange range, void* to) {
  const Address stripe = align_down(range.begin, kStripeSize);
  const os::Locked locked(lock_of(stripe));
  const uint8_t state = state_of(stripe);
  return (state & kFrozen) != 0 &&
         working_file->read_padded(to, range.size(),
                                   frozen_offset_of(stripe, state) + (range.begin - stripe)) == 0;
}

bool read_frozen(Address stripe, std::span<Page, kStripePages> pages, bool may_skip) {
  const os::Locked locked(lock_of(stripe));
  const uint8_t state = state_of(stripe).fetch_and(kDirty);
  const size_t offset = frozen_offset_of(stripe, state);
  const ByteRange offsets = ByteRange::sized(offset, kStripeSize);
  if (may_skip && working_file->from_next_data(offsets).empty()) return false;
  check(working_file->read_padded(pages.data(), kStripeSize, offset));
  if ((state & kSaved) != 0) working_file->zero(offsets);
  return true;
}

void reset_shared_pages() {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = used_part(area);
    for (Address stripe = used.begin; stripe < used.end; stripe += kStripeSize)
      stripes[stripe_number(stripe)] = 0;
  }
  for (os::Lock& lock : stripe_locks) lock.reset();
  unprotected = false;
  view = {snapshots};
}

}  // namespace nv::commit

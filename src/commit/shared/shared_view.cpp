// A thread's view under shared pages: opening chunks for writing, and closing them after a snapshot.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commit/flusher.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/shared/shared_pages.h"
#include "commit/shared/tracts.h"

namespace nv::commit {

constinit const SharedPolicy kSharedPolicy;

namespace {

static_assert(kRestrictionAlignment % kChunkSize == 0);

// Each chunk opened apart from its neighbours is a mapping, and vm.max_map_count is about 65,000.
constexpr size_t kMostOpenings = 8192;

struct View {
  uint32_t snapshot = 0;
  bool unprotected = false;
  size_t openings = 0;
  // Some of the chunks that are open, so that a system call on one of them needs no mprotect.
  std::array<Address, 128> recent{};
  std::array<ByteRange, 8> buffers{};
  size_t buffer_count = 0;
  bool buffers_unknown = false;
};
NV_THREAD_STATE(View, view, /*fork=*/os::kReset, /*resume=*/os::kKept);

void open_range(ByteRange range) {
  make_readable(range);
  mark_dirty(range);
  protect(range, PROT_READ | PROT_WRITE);
  ++view.openings;
}

void open_chunks(ByteRange range) {
  if (view.unprotected) return;
  range = with_busy_tracts(range);
  const ByteRange wanted = range;
  const auto recent = [](Address chunk) -> Address& {
    return view.recent[chunk_number(chunk) % view.recent.size()];
  };
  while (!range.empty() && recent(range.begin) == range.begin) range.begin += kChunkSize;
  if (range.empty()) return;
  if (view.openings == kMostOpenings) {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) open_range(used_part(area));
  }
  open_range(range);
  for (Address chunk = range.begin; chunk < range.end; chunk += kChunkSize) recent(chunk) = chunk;
  make_busy_tracts_huge(wanted);
}

// Only a fault can tell that memory is being filled again.
void close_chunks(ByteRange range) {
  if (view.openings == 0 || view.openings >= kMostOpenings || view.unprotected) return;
  protect(range, PROT_READ);
  ++view.openings;
  view.recent = {};
  self.writable = {};
}

void open_chunks_in_segment(const Reached& reached) {
  const ByteRange whole{align_down(reached.range.begin, kExtentSize),
                        align_up(reached.range.end, kExtentSize)};
  for_each_place({reached.mapping, whole}, mark_dirty);
  protect(whole, PROT_READ | PROT_WRITE);
  note_split(*reached.mapping);
}

void protect_segments_again() {
  for (SegmentMapping& mapping : all_mappings()) {
    if (mapping.is_split) rest_mapping(mapping);
  }
}

void mark_dirty_in_segments(ByteRange range) {
  for (const SegmentMapping& mapping : all_mappings()) {
    if (!mapping.is_shown || !mapping.range().overlaps(range)) continue;
    for_each_extent(mapping.segment, mapping.offsets_of(mapping.range() & range),
                    [](ExtentIndex extent, ByteRange part) {
                      load_extent(extent);
                      mark_dirty(in_area(extent, part));
                    });
  }
}

// A thread that has filled memory up to this chunk, from either side, will fill it too. One call then does
// the work of 64 faults, from Linux 5.14. Faults for reading map many pages at once, and writably too.
void populate_if_filling(Address address) {
  const ByteRange chunk = with_busy_tracts({address, address + 1});
  const Address neighbour = address < chunk.begin + kPageSize  ? chunk.begin - kPageSize
                            : address >= chunk.end - kPageSize ? chunk.end
                                                               : 0;
  unsigned char resident = 0;
  if (neighbour != 0 && os::sys(SYS_mincore, neighbour, kPageSize, &resident) == 0 && (resident & 1) != 0)
    os::sys(SYS_madvise, chunk.begin, chunk.size(), MADV_POPULATE_READ);
}

// The part of a buffer that the thread's system call is sure to fill, since a file has that much to read.
ByteRange part_to_be_read(ByteRange buffer) {
  const process::CurrentCall& call = self.thread->call;
  const long descriptor = call.arguments[0];
  struct stat status {};
  if ((call.number != SYS_read && call.number != SYS_pread64) || !buffer.contains(call.arguments[1]) ||
      os::sys(SYS_fstat, descriptor, &status) != 0 || !S_ISREG(status.st_mode))
    return {};
  const long position =
      call.number == SYS_read ? os::sys(SYS_lseek, descriptor, 0, SEEK_CUR) : call.arguments[3].load();
  if (position < 0 || position >= status.st_size) return {};
  return buffer & ByteRange::sized(buffer.begin, status.st_size - position);
}

// What the kernel may still be writing while the thread sleeps through a snapshot.
void remember_buffer(ByteRange range) {
  if (view.buffer_count < view.buffers.size()) {
    view.buffers[view.buffer_count++] = range;
  } else {
    ByteRange& last = view.buffers.back();
    last = {std::min(last.begin, range.begin), std::max(last.end, range.end)};
  }
}

}  // namespace

// Every thread must come to take the slow path at its unlocks.
void SharedPolicy::start() const {
  look_for_huge_pages();
  if (syncs_at_unlock()) const process::WorldStop stop(process::Caller::kProgramThread);
}

void SharedPolicy::adopt(PageIndex first, std::span<const Page> pages) const {
  const ByteRange range = ByteRange::sized(store::address_of_page(first), pages.size_bytes());
  mark_dirty(range);
  make_tracts_huge(range);
  check_copying(working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize));
}

void SharedPolicy::adopt_copy(PageIndex index, const Page& /*page*/, uint64_t sum,
                              uint64_t stored_sum) const {
  check_copying(working_file->write_at(&stored_sum, sizeof sum, kFingerprintsOffset + index * sizeof sum));
  if (sum != stored_sum) mark_dirty(ByteRange::sized(store::address_of_page(index), kPageSize));
}

// A commit learns from these fingerprints which pages have changed.
void SharedPolicy::piece_loaded(PageIndex first) const {
  std::array<uint64_t, kChunkPages> sums{};
  if (store::Error error; !the_store->image().read_sums(first, sums, error)) os::fatal(explained(error));
  check_loading(working_file->write_at(&sums, sizeof sums, kFingerprintsOffset + first * sizeof(uint64_t)));
}

bool SharedPolicy::fault(Address address, Access access) const {
  if (access == Access::kRead || !is_protecting()) return make_readable({address, address + 1});
  note_fault_in_tract(address);
  open_chunks({address, address + 1});
  populate_if_filling(address);
  return true;
}

void SharedPolicy::begin_buffers() const {
  view.buffer_count = 0;
  self.writable = view.unprotected ? space : ByteRange{};
}

void SharedPolicy::open_buffer(ByteRange range) const {
  if (view.unprotected) return;
  open_chunks(range);
  if (range.size() >= kHugePageSize) make_tracts_huge(part_to_be_read(range));
  remember_buffer(range);
  self.writable = range;
}

bool SharedPolicy::open_in_segment(const Reached& reached) const {
  open_chunks_in_segment(reached);
  populate_if_filling(reached.range.begin);
  return true;
}

void SharedPolicy::open_buffer_in_segment(const Reached& reached) const {
  open_chunks_in_segment(reached);
  remember_buffer(reached.range);
}

void SharedPolicy::open_everything() const {
  view.buffers_unknown = true;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) open_chunks(used_part(area));
}

void SharedPolicy::write_word(Address place, uint64_t word) const {
  mark_dirty({place, place + 1});
  PagePolicy::write_word(place, word);
}

void SharedPolicy::discard(ByteRange range) const {
  ensure_view();
  if (is_confined()) return os::clear_pages(range);
  // Loading is what gives the pages their fingerprints.
  make_readable(range);
  discard_loaded(range);
  note_tracts_discarded(range);
  const ByteRange inner{align_up(range.begin, kChunkSize), align_down(range.end, kChunkSize)};
  if (!inner.empty()) close_chunks(inner);
}

void SharedPolicy::discard_loaded(ByteRange place) const {
  // An extent may have been given fingerprints without its data.
  if (store::is_in_extent(store::page_of(place.begin))) mark_dirty(place);
  const ByteRange offsets = file_offsets_of(place);
  for_each_working_data(offsets, [&](ByteRange data) {
    mark_dirty(ByteRange::sized(place.begin + (data.begin - offsets.begin), data.size()));
    working_file->zero(data);
  });
}

void SharedPolicy::resumed() const {
  const uint32_t snapshots = count_snapshots();
  const bool is_new = std::exchange(view.snapshot, snapshots) != snapshots;
  if (is_new && has_segments()) {
    protect_segments_again();
    std::ranges::for_each(std::span(view.buffers).first(view.buffer_count), mark_dirty_in_segments);
  }
  if (view.unprotected) return;
  if (!is_protecting()) {
    ensure_view();
    make_readable(space);
    protect(space, PROT_READ | PROT_WRITE);
    view.unprotected = true;
    return;
  }
  if (!is_new || view.openings == 0) return;
  rest_view();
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
  if (has_segments()) protect_segments_again();
  const size_t openings = view.openings;
  if (openings != 0) rest_view();
  view = {view.snapshot};
  self.writable = {};
  return openings;
}

void SharedPolicy::protect_view() const {
  if (!has_view) return;
  view.recent = {};
  view.unprotected ? protect(space, PROT_READ | PROT_WRITE) : rest_view();
}

void SharedPolicy::allow_raw_use(ByteRange /*range*/, const char* /*use*/) const {
  ensure_view();
  if (!is_protecting()) return;
  const process::WorldStop stop(process::Caller::kProgramThread);
  // A commit that is under way must have its snapshot before writes stop being noticed.
  open_everything();
  note_unprotected();
}

bool SharedPolicy::has_raw_ranges() const { return !is_protecting(); }

}  // namespace nv::commit

#include "features/resume/image/pages.h"

#include <unistd.h>

#include <memory>

#include "features/resume/job.h"
#include "features/resume/progress_line.h"
#include "features/resume/undo/aside.h"
#include "snapshot/changed_pages.h"
#include "store/log/change.h"

namespace nv::resume {
namespace {

// The rest of `size` bytes is empty.
void fill_map(JobMap& map, std::span<const store::Page> source, size_t size) {
  store::AreaSizes sizes{};
  sizes[store::kHeapArea] = std::max(size, source.size_bytes());
  map.read(sizes, [&](store::PageIndex /*first*/, std::span<store::Page> pages) {
    std::ranges::copy(source, pages.begin());
    return true;
  });
}

}  // namespace

Pages& Pages::open(bool fresh) {
  Pages& pages = *std::construct_at(static_cast<Pages*>(os::map_private(sizeof(Pages))));
  store::use_simd(settings->simd.value_or(os::widest_simd()));
  store::OpenOptions wanted{store::Access::kCreate, settings->wait, fresh};
  wanted.replica = settings->replica.empty() ? nullptr : settings->replica.c_str();
  wanted.is_for_job = true;
  if (store::Error error; !pages.store_.open(settings->store.c_str(), wanted, error))
    os::fatal(error.message);
  pages.read_map();
  return pages;
}

void Pages::close() { store_.close(); }

// A mirror whose file has been lost or cut short is mended at once, while the other still has the pages.
void Pages::read_map() {
  store::Error error;
  const auto read = [&](store::PageIndex first, std::span<store::Page> pages) {
    if (!store_.image().read_verified(first, pages, error)) return false;
    for (const store::Page& page : pages) map_sums_.push_back(store::page_checksum(page));
    return true;
  };
  if (!table_.map().read(store_.directory().superblock().area_sizes, read)) refuse(error.message);
  index_map();
  const auto is_short = [&](const store::Mirror& mirror) {
    return mirror.bulk.size() < static_cast<long>(table_.slots().end() * kPageSize);
  };
  store::Mirrors& mirrors = store_.mirrors();
  if (mirrors.both_in_step() && !by_key_.empty() && std::ranges::any_of(mirrors.all(), is_short) &&
      !scrub_chunks(mirrors, table_.map(), error))
    refuse(error.message);
  mirrors.report_repairs(true);
}

void Pages::index_map() {
  if (!table_.adopt_map()) refuse(settings->store, " is damaged: two of the job's pages have one slot");
  for (ChunkIndex index = 0; index < table_.map().chunks().size(); ++index) {
    if (table_.state(index).stored != 0) by_key_.push_back(index);
  }
  std::ranges::sort(by_key_, {}, [&](ChunkIndex index) { return table_[index].key(); });
}

void Pages::hold_slots_of(std::span<const store::Page> map) {
  JobMap kept;
  fill_map(kept, map, 0);
  for (const StoredChunk& chunk : kept.chunks()) {
    for (size_t page = 0; page < kChunkPages; ++page) {
      if (chunk.sums[page] != 0) table_.slots().hold_for(chunk.slots[page], kept.epoch());
    }
  }
}

void Pages::release_before(uint64_t epoch) {
  table_.slots().release_before(epoch);
  saver_.writer().trim(table_.slots(), table_.stored_pages());
}

// The store's map never gets shorter.
void Pages::replace_map(std::span<const store::Page> map) {
  std::destroy_at(&table_);
  fill_map(std::construct_at(&table_)->map(), map, map_sums_.size() * kPageSize);
  by_key_.clear();
  index_map();
  ProgressLine progress("verifying the commit");
  for (size_t done = 0; const ChunkIndex index : by_key_) {
    if (store::Error error; !read_chunk(store_.mirrors(), table_[index], buffer(), error))
      refuse(error.message);
    progress.show(done += std::popcount(table_[index].stored()) * kPageSize,
                  table_.stored_pages() * kPageSize);
  }
}

void Pages::commit_replaced_map() {
  start_log();
  log_map(epoch());
  if (store::Error error; !store_.directory().check(store_.log().sync(), "write", store::FileId::kLog, error))
    refuse(error.message);
}

std::span<const ChunkIndex> Pages::stored_in(ByteRange keys) const {
  const auto from = [&](Address key) {
    return std::ranges::lower_bound(by_key_, key, {}, [&](ChunkIndex index) { return table_[index].key(); });
  };
  return {from(keys.begin), from(keys.end)};
}

Address Pages::next_stored(ByteRange keys) const {
  const std::span<const ChunkIndex> stored = stored_in(keys);
  return stored.empty() ? keys.end : table_[stored[0]].key();
}

void Pages::advise(ByteRange keys, int advice) const {
  ByteRange run;
  const auto finish_run = [&] {
    if (!run.empty()) store_.mirrors().lead().bulk.call(SYS_fadvise64, run.begin, run.size(), advice);
  };
  for (const ChunkIndex index : stored_in(keys)) {
    const StoredChunk& chunk = table_[index];
    for_each_run_of_slots(chunk, chunk.stored(), [&](size_t first, size_t count) {
      const ByteRange place = ByteRange::sized(chunk.slots[first] * kPageSize, count * kPageSize);
      if (place.begin != run.end) finish_run();
      run = {place.begin == run.end ? run.begin : place.begin, place.end};
    });
  }
  finish_run();
}

void Pages::expect(ByteRange keys) const { advise(keys, POSIX_FADV_WILLNEED); }

bool Pages::load(ByteRange keys, int descriptor, size_t offset, store::Error& error) {
  for (const ChunkIndex index : stored_in(keys)) {
    const StoredChunk& chunk = table_[index];
    if (!read_chunk(store_.mirrors(), chunk, buffer(), error)) return false;
    long result = 0;
    for_each_run_in(chunk.stored(), [&](size_t first, size_t count) {
      const size_t place = offset + (chunk.key() - keys.begin) + first * kPageSize;
      if (result == 0) result = write_whole(descriptor, buffer().subspan(first, count), place);
    });
    if (result != 0) return error.set(result, "its memory cannot be loaded: ", os::Errno{result});
  }
  advise(keys, POSIX_FADV_DONTNEED);
  store_.mirrors().report_repairs(true);
  return true;
}

void Pages::load(ByteRange keys, int descriptor) {
  if (store::Error error; !load(keys, descriptor, 0, error)) refuse(error.message);
}

bool Pages::matches(ByteRange keys, int descriptor, size_t size) {
  if (os::sys(SYS_lseek, descriptor, 0, SEEK_END) != static_cast<long>(size)) return false;
  for (size_t offset = 0; offset < size; offset += kChunkSize) {
    const std::optional<ChunkIndex> index = table_.find(keys.begin + offset);
    const long data = index ? 0 : os::sys(SYS_lseek, descriptor, offset, SEEK_DATA);
    if (data == -ENXIO || data >= static_cast<long>(offset + kChunkSize)) continue;
    std::ranges::fill(buffer_, store::Page{});
    if (os::failed(os::sys_retrying(SYS_pread64, descriptor, buffer_.begin(), kChunkSize, offset)))
      return false;
    snapshot::ChangedPages<kChunkPages> changed;
    if (index) changed.before = table_[*index].sums;
    changed.find(buffer());
    if (changed.any()) return false;
  }
  return true;
}

// The log is written through its descriptor, so nothing is ever mapped at these addresses.
void Pages::start_log() {
  if (store::Error error; !store_.start(ByteRange::sized(store::kBase, store::kMaxLogSize), false, error))
    os::fatal(error.message);
}

void Pages::start() {
  start_log();
  note_unmapped_writes();
}

void Pages::log_map(uint64_t epoch) {
  table_.map().epoch() = epoch;
  const std::span<const store::Page> pages = table_.map().pages();
  map_sums_.resize(std::max(map_sums_.size(), pages.size()));
  logger_.begin(store_.log(), epoch);
  for (store::PageIndex page = 0; page < pages.size(); ++page) {
    const uint64_t sum = store::page_checksum(pages[page]);
    if (std::exchange(map_sums_[page], sum) != sum) logger_.add_page(JobMap::kFirstPage + page, pages[page]);
  }
  logger_.end();
}

bool Pages::commit(uint64_t epoch, store::Error& error) {
  SlotWriter& writer = saver_.writer();
  if (!writer.sync()) return error = writer.error(), false;
  log_map(epoch);
  if (!store_.directory().check(store_.log().sync(), "write", store::FileId::kLog, error)) return false;
  table_.end_epoch(epoch);
  const Saver::Tally saved = saver_.take_tally();
  const uint64_t written = writer.bytes_written() - std::exchange(bytes_before_, writer.bytes_written());
  tally_ = {table_.stored_pages(), saved.changed, saved.added, written + logger_.tally().bytes};
  return true;
}

// It takes about 1% of the time, as the store's own scrubbing does.
void Pages::scrub_some() {
  constexpr size_t kChunksAtOnce = 16;
  const Duration start = os::now();
  if (!store_.mirrors().both_in_step() || start < next_scrub_ || saver_.writer().has_failed()) return;
  const std::span<const StoredChunk> chunks = table_.map().chunks();
  for (size_t count = 0; count < std::min(kChunksAtOnce, chunks.size()); ++count) {
    scrub_cursor_ = (scrub_cursor_ + 1) % chunks.size();
    if (store::Error error; !scrub_chunk(store_.mirrors(), chunks[scrub_cursor_], buffer(), error) &&
                            !std::exchange(has_reported_loss_, true))
      os::warn(error.message, "; see nvthreads check");
  }
  next_scrub_ = os::now() + 100 * (os::now() - start);
}

bool Pages::tend() {
  const bool is_rebuilding = store_.tend();
  scrub_some();
  return is_rebuilding;
}

}  // namespace nv::resume

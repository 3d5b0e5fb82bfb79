#include "features/resume/image/pages.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <memory>

#include "features/resume/job.h"
#include "features/resume/undo/aside.h"
#include "store/log/change.h"

namespace nv::resume {
namespace {

using store::Page;

constexpr ByteRange kSlotArea = store::kAreas[store::kHeapArea].range;
constexpr Page kZeroPage{};

// The first run of pages from `from` that is no hole. A file system that cannot tell has none.
ByteRange next_extent(int descriptor, size_t from, size_t size) {
  const long begin = from < size ? os::sys(SYS_lseek, descriptor, from, SEEK_DATA) : -ENXIO;
  if (begin == -ENXIO) return {};
  const long end = os::failed(begin) ? begin : os::sys(SYS_lseek, descriptor, begin, SEEK_HOLE);
  return (os::failed(end) ? ByteRange{from, size} : ByteRange::sized(begin, end - begin)).whole_pages();
}

bool has_addresses_to_spare() {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_AS, &limit);
  return limit.rlim_cur == RLIM_INFINITY;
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
  pages.buffer_.resize(kSlotPages);
  pages.read_tables();
  return pages;
}

void Pages::close() { store_.close(); }

store::PageIndex Pages::first_page_of(size_t slot) {
  return store::page_of(kSlotArea.begin + slot * kSlotSize);
}

void Pages::read_tables() {
  const size_t count =
      align_up(store_.directory().superblock().area_sizes[store::kHeapArea], kSlotSize) / kSlotSize;
  slots_.resize(count);
  entries_.resize(align_up(count, kGroupSlots));
  store::Error error;
  for (size_t slot = 0; slot < count; ++slot) {
    const bool is_table = slot % kGroupSlots == 0;
    const std::span table(reinterpret_cast<Page*>(&entries_[slot]), kSlotPages);
    if ((is_table && !store_.image().read_verified(first_page_of(slot), table, error)) ||
        !store_.image().read_sums(first_page_of(slot), slots_[slot].sums, error))
      refuse(error.message);
    if (entries_[slot] != 0) slots_by_key_[entries_[slot] - 1] = slot;
    if (entries_[slot] == 0 && !is_table) free_slots_.push_back(slot);
  }
}

void Pages::load(ByteRange keys, int descriptor) {
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (entries_[slot] == 0 || !keys.contains(entries_[slot] - 1)) continue;
    if (store::Error error;
        !store_.image().read_verified(first_page_of(slot), {buffer_.begin(), kSlotPages}, error))
      refuse(error.message);
    const auto has_data = [&](size_t page) { return slots_[slot].sums[page] != 0; };
    snapshot::for_each_run(kSlotPages, has_data, [&](size_t first, size_t count) {
      const long result = write_whole(descriptor, std::span(&buffer_[first], count),
                                      entries_[slot] - 1 - keys.begin + first * kPageSize);
      if (result != 0) refuse("its memory cannot be loaded: ", os::Errno{result});
      return true;
    });
  }
}

bool Pages::matches(ByteRange keys, int descriptor, size_t size) {
  if (os::sys(SYS_lseek, descriptor, 0, SEEK_END) != static_cast<long>(size)) return false;
  for (size_t offset = 0; offset < size; offset += kSlotSize) {
    const size_t* slot = slots_by_key_.find(keys.begin + offset);
    if (slot == nullptr &&
        !next_extent(descriptor, offset, size).overlaps(ByteRange::sized(offset, kSlotSize)))
      continue;
    std::ranges::fill(buffer_, kZeroPage);
    if (os::failed(os::sys_retrying(SYS_pread64, descriptor, buffer_.begin(), kSlotSize, offset)))
      return false;
    ChangedPages changed;
    if (slot != nullptr) changed.before = slots_[*slot].sums;
    changed.find({buffer_.begin(), kSlotPages});
    if (changed.any()) return false;
  }
  return true;
}

// The log is written through its descriptor, so nothing is ever mapped at these addresses.
void Pages::start() {
  if (store::Error error; !store_.start(ByteRange::sized(store::kBase, store::kMaxLogSize), false, error))
    os::fatal(error.message);
}

// Reading a page that is not `present` would allocate it.
void Pages::save_slot(size_t slot, const Page* pages, uint64_t present) {
  ChangedPages changed{slots_[slot].sums};
  changed.find({pages, kSlotPages}, [&](size_t page) { return (present >> page & 1) != 0; });
  slots_[slot] = {snapshot_, changed.now};
  scanned_ += std::popcount(present);
  for (store::PageIndex page = 0; page < kSlotPages; ++page) {
    if (!changed.contains(page)) continue;
    logger_.add_page(first_page_of(slot) + page, changed.now[page] != 0 ? pages[page] : kZeroPage);
    if (changed.before[page] == 0) ++added_;
  }
}

size_t Pages::slot_for(Address key) {
  size_t& slot = slots_by_key_[key];
  if (slot != 0) return slot;
  if (free_slots_.empty()) {
    slots_.resize(slots_.size() + (slots_.size() % kGroupSlots == 0 ? 2 : 1));
    entries_.resize(align_up(slots_.size(), kGroupSlots));
    free_slots_.push_back(slots_.size() - 1);
  }
  slot = free_slots_.pop_back();
  entries_[slot] = key + 1;
  return slot;
}

// Memory is read through mappings that stay, which takes half as long as copying it first.
const Page* Pages::view(int descriptor, ByteRange keys, Address key) {
  constexpr size_t kMostWindows = 8192;
  if (kKeysOfMemory.contains(key)) {
    const Address base = align_down(key, kWindowSize);
    Address& window = windows_[base];
    if (window == 0 && window_count_ < kMostWindows && has_addresses_to_spare()) {
      ++window_count_;
      const Address place = address_of(os::map_private(kWindowSize));
      if (!os::failed(
              os::sys(SYS_mmap, place, kWindowSize, PROT_READ, MAP_SHARED | MAP_FIXED, descriptor, base)))
        window = place;
      for (const int advice : {MADV_DONTFORK, MADV_DONTDUMP})
        os::sys(SYS_madvise, place, kWindowSize, advice);
    }
    if (window != 0) return at<const Page>(window + (key - base));
  }
  const long count = os::sys_retrying(SYS_pread64, descriptor, buffer_.begin(), kSlotSize, key - keys.begin);
  if (os::failed(count)) store_.log().fail(count);
  const size_t filled = std::max(count, 0L);
  std::memset(at(address_of(buffer_.begin()) + filled), 0, kSlotSize - filled);
  return buffer_.begin();
}

void Pages::begin_snapshot(store::RegionId number) {
  snapshot_ = number;
  scanned_ = added_ = 0;
  saving_ = 0ns;
  logger_.begin(store_.log(), number);
}

void Pages::save(int descriptor, ByteRange keys) {
  const struct stat status = os::status_of(descriptor);
  const Duration start = os::now();
  const long position = os::sys(SYS_lseek, descriptor, 0, SEEK_CUR);
  for (ByteRange data = next_extent(descriptor, 0, status.st_size);
       !data.empty() && store_.log().error() == 0;) {
    const ByteRange piece = ByteRange::sized(align_down(data.begin, kSlotSize), kSlotSize);
    uint64_t present = 0;
    while (data.overlaps(piece)) {
      const ByteRange part = data & piece;
      present |= ~uint64_t{0} >> (kSlotPages - part.size() / kPageSize)
                                     << (part.begin - piece.begin) / kPageSize;
      data = part.end < data.end ? ByteRange{part.end, data.end}
                                 : next_extent(descriptor, data.end, status.st_size);
    }
    const Address key = keys.begin + piece.begin;
    const size_t slot = piece.end <= keys.size() ? slot_for(key) : SIZE_MAX;
    if (slot >= kSlotArea.size() / kSlotSize) return store_.log().fail(-ENOSPC);
    save_slot(slot, view(descriptor, keys, key), present);
  }
  os::sys(SYS_lseek, descriptor, position, SEEK_SET);
  saving_ += os::now() - start;
}

void Pages::end_snapshot() {
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    if (entries_[slot] == 0 || slots_[slot].seen_in == snapshot_) continue;
    slots_by_key_[std::exchange(entries_[slot], 0) - 1] = 0;
    slots_[slot] = {};
    free_slots_.push_back(slot);
    logger_.add_discard(first_page_of(slot), kSlotPages);
  }
  for (size_t table = 0; table < slots_.size(); table += kGroupSlots)
    save_slot(table, reinterpret_cast<const Page*>(&entries_[table]), ~uint64_t{0});
}

long Pages::commit() {
  logger_.end();
  return store_.log().sync();
}

Pages::Tally Pages::tally() const {
  const snapshot::PageLogger::Tally& logged = logger_.tally();
  return {scanned_, logged.pages, added_, logged.bytes, saving_, logged.appending};
}

}  // namespace nv::resume

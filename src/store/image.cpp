#include "store/image.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t kLongRun = 64;

constexpr size_t sums_size(size_t area_size) { return area_size / kPageSize * sizeof(uint64_t); }

long read_or_zero(const os::File& file, std::span<std::byte> bytes, size_t offset) {
  if (file.is_open()) return file.read_padded(bytes.data(), bytes.size(), offset);
  std::ranges::fill(bytes, std::byte{});
  return 0;
}

// It asks about the middle, since the kernel may have read ahead into either end.
bool is_cached(const os::File& file, ByteRange range) {
  const long page = os::reserve_private(kPageSize);
  if (os::failed(page)) return true;
  const size_t middle = align_down(range.begin + range.size() / 2, kPageSize);
  uint8_t residence = 1;
  if (!os::failed(file.map(page, kPageSize, PROT_NONE, MAP_SHARED | MAP_FIXED, middle)))
    os::sys(SYS_mincore, page, kPageSize, &residence);
  os::unmap_private(at(page), kPageSize);
  return (residence & 1) != 0;
}

}  // namespace

Image::Place Image::place_of(PageIndex page) {
  const size_t area = area_of(address_of_page(page));
  return {area, page - page_of(kAreas[area].range.begin)};
}

bool Image::open(const Directory& directory, Error& error, bool creates_all) {
  directory_ = &directory;
  for (size_t area = 0; area < kAreaCount; ++area) {
    pages_[area].id = kAreas[area].file;
    sums_[area].id = kAreas[area].sums_file;
    for (Part* part : {&pages_[area], &sums_[area]}) {
      part->file.close();
      if (!creates_all && directory.superblock().area_sizes[area] != 0 && !directory.has_file(part->id))
        continue;
      if (!directory.open_file(part->id, false, part->file, error)) return false;
    }
  }
  return true;
}

bool Image::check_size(size_t area, bool sums, Error& error) const {
  const Part& part = (sums ? sums_ : pages_)[area];
  const size_t area_size = directory_->superblock().area_sizes[area];
  const size_t wanted = sums ? sums_size(area_size) : area_size;
  if (wanted == 0) return true;
  if (!part.file.is_open()) return directory_->missing(part.id, error);
  const long size = part.file.size();
  return directory_->check(size, "read", part.id, error) &&
         (static_cast<size_t>(size) >= wanted ||
          directory_->damaged(part.id, error, "it has ", size, " of its ", wanted, " bytes"));
}

bool Image::check_sizes(Error& error) const {
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!check_size(area, false, error) || !check_size(area, true, error)) return false;
  }
  return true;
}

uint64_t Image::disk_usage() const {
  uint64_t bytes = 0;
  for (size_t area = 0; area < kAreaCount; ++area)
    bytes += pages_[area].file.disk_usage() + sums_[area].file.disk_usage();
  return bytes;
}

void Image::close() {
  for (Part& part : pages_) part.file.close();
  for (Part& part : sums_) part.file.close();
  uncached_heap_.close();
}

bool Image::fit(const AreaSizes& sizes, bool extend, Error& error) {
  const auto fit_part = [&](Part& part, size_t wanted) {
    const long size = part.file.size();
    if (size == static_cast<long>(wanted) || (size < static_cast<long>(wanted) && !extend)) return true;
    part.dirty = true;
    return directory_->check(part.file.resize(wanted), "resize", part.id, error);
  };
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!fit_part(pages_[area], sizes[area]) || !fit_part(sums_[area], sums_size(sizes[area]))) return false;
  }
  return true;
}

// The kernel reads a long run better by itself, in larger pages.
void Image::expect(PageIndex first, size_t count) const {
  const auto [area, page] = place_of(first);
  if (count < kLongRun)
    pages_[area].file.call(SYS_fadvise64, page * kPageSize, count * kPageSize, POSIX_FADV_WILLNEED);
}

bool Image::read(PageIndex first, std::span<Page> pages, Error& error) const {
  const auto [area, page] = place_of(first);
  return directory_->check(read_or_zero(pages_[area].file, std::as_writable_bytes(pages), page * kPageSize),
                           "read", kAreas[area].file, error);
}

bool Image::read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const {
  const auto [area, page] = place_of(first);
  return directory_->check(
      read_or_zero(sums_[area].file, std::as_writable_bytes(sums), page * sizeof(uint64_t)), "read",
      kAreas[area].sums_file, error);
}

bool Image::read_verified(PageIndex first, std::span<Page> pages, Error& error) const {
  return read(first, pages, error) && verify(first, pages, error);
}

bool Image::verify(PageIndex first, std::span<const Page> pages, Error& error) const {
  std::array<uint64_t, 64> sums{};
  for (size_t i = 0; i < pages.size(); ++i) {
    if (i % sums.size() == 0 && !read_sums(first + i, sums, error)) return false;
    if (page_checksum(pages[i]) != sums[i % sums.size()]) return report_damage(first + i, error);
  }
  return true;
}

void Image::open_uncached() {
  constexpr size_t kLeastSize = 8 * kMiB;
  if (directory_->superblock().area_sizes[kHeapArea] < kLeastSize || directory_->is_in_memory()) return;
  if (Error ignored; !directory_->open_file(FileId::kHeap, true, uncached_heap_, ignored) ||
                     uncached_heap_.call(SYS_fcntl, F_SETFL, O_DIRECT) != 0)
    uncached_heap_.close();
}

bool Image::read_uncached(PageIndex first, std::span<Page> pages) const {
  const auto [area, page] = place_of(first);
  const ByteRange range = ByteRange::sized(page * kPageSize, pages.size_bytes());
  return area == kHeapArea && uncached_heap_.is_open() && !is_cached(pages_[area].file, range) &&
         uncached_heap_.read_padded(pages.data(), range.size(), range.begin) == 0;
}

bool Image::report_damage(PageIndex page, Error& error) const {
  directory_->damaged(kAreas[place_of(page).area].file, error, "the page at ", os::Hex{address_of_page(page)},
                      " does not match its checksum in ", name_of(kAreas[place_of(page).area].sums_file));
  error.page = address_of_page(page);
  return false;
}

Address Image::next_data(ByteRange range) const {
  const auto [area, page] = place_of(page_of(range.begin));
  size_t pages = range.size() / kPageSize;
  for (const auto& [part, unit] : {std::pair{&pages_[area], kPageSize}, {&sums_[area], sizeof(uint64_t)}}) {
    const ByteRange data = part->file.is_open()
                               ? part->file.from_next_data(ByteRange::sized(page * unit, pages * unit))
                               : ByteRange{};
    if (!data.empty()) pages = data.begin / unit - page;
  }
  return range.begin + pages * kPageSize;
}

long Image::reserve(PageIndex first, size_t count) const {
  const auto [area, page] = place_of(first);
  for (const auto& [part, unit] : {std::pair{&pages_[area], kPageSize}, {&sums_[area], sizeof(uint64_t)}}) {
    const long result = part->file.call(SYS_fallocate, FALLOC_FL_KEEP_SIZE, page * unit, count * unit);
    if (os::failed(result) && result != -EOPNOTSUPP) return result;
  }
  return 0;
}

void Image::fix_descriptors() const {
  for (size_t area = 0; area < kAreaCount; ++area) pages_[area].file.fix(), sums_[area].file.fix();
  uncached_heap_.fix();
}

void Image::unreserve() const {
  for (const Part& part : pages_) part.file.resize(part.file.size());
}

bool Image::write(PageIndex first, std::span<const Page> pages, Error& error) {
  const auto [area, page] = place_of(first);
  pages_[area].dirty = true;
  const os::File& file = pages_[area].file;
  const long result = file.write_at(pages.data(), pages.size_bytes(), page * kPageSize);
  // The disk then works while the next pages are prepared.
  if (pages.size() >= kLongRun)
    file.call(SYS_sync_file_range, page * kPageSize, pages.size_bytes(), SYNC_FILE_RANGE_WRITE);
  return directory_->check(result, "write", kAreas[area].file, error);
}

bool Image::write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error) {
  const auto [area, page] = place_of(first);
  sums_[area].dirty = true;
  return directory_->check(sums_[area].file.write_at(sums.data(), sums.size_bytes(), page * sizeof(uint64_t)),
                           "write", kAreas[area].sums_file, error);
}

bool Image::discard(PageIndex first, size_t count, Error& error) {
  const auto [area, page] = place_of(first);
  pages_[area].dirty = sums_[area].dirty = true;
  const auto scaled = [page = page, count](size_t unit) {
    return ByteRange::sized(page * unit, count * unit);
  };
  return directory_->check(pages_[area].file.zero(scaled(kPageSize)), "write", kAreas[area].file, error) &&
         directory_->check(sums_[area].file.zero(scaled(sizeof(uint64_t))), "write", kAreas[area].sums_file,
                           error);
}

bool Image::overwrite(PageIndex index, const Page* page, const uint64_t* sum, Error& error) const {
  const Place place = place_of(index);
  const auto put = [&](const Part& part, const void* bytes, size_t size) {
    return bytes == nullptr ||
           directory_->check(part.file.write_at(bytes, size, place.page * size), "write", part.id, error);
  };
  return put(sums_[place.area], sum, sizeof *sum) && put(pages_[place.area], page, sizeof *page);
}

void Image::start_sync() const {
  for (const Part& part : pages_) {
    if (part.dirty) part.file.call(SYS_sync_file_range, 0, 0, SYNC_FILE_RANGE_WRITE);
  }
}

bool Image::sync_part(Part& part, Error& error) {
  return !std::exchange(part.dirty, false) || directory_->check(part.file.sync(), "sync", part.id, error);
}

bool Image::sync_sums(Error& error) {
  return std::ranges::all_of(sums_, [&](Part& part) { return sync_part(part, error); });
}

bool Image::sync(Error& error) {
  return std::ranges::all_of(pages_, [&](Part& part) { return sync_part(part, error); }) && sync_sums(error);
}

void Image::mark_unsynced() {
  for (size_t area = 0; area < kAreaCount; ++area) pages_[area].dirty = sums_[area].dirty = true;
}

}  // namespace nv::store

#include "store/image.h"

#include "store/checksum.h"

namespace nv::store {
namespace {

constexpr size_t sums_size(size_t area_size) { return area_size / kPageSize * sizeof(uint64_t); }

long read_or_zero(const os::File& file, std::span<std::byte> bytes, size_t offset) {
  if (file.is_open()) return file.read_padded(bytes.data(), bytes.size(), offset);
  std::ranges::fill(bytes, std::byte{});
  return 0;
}

}  // namespace

Image::Place Image::place_of(PageIndex page) {
  const size_t area = area_of(address_of_page(page));
  return {area, page - page_of(kAreas[area].range.begin)};
}

bool Image::open_part(const char* name, size_t size, Part& part, Error& error) {
  if (!directory_->open_file(name, size != 0, part.file, error)) return false;
  return size == 0 || part.file.size() >= static_cast<long>(size) ||
         directory_->damaged(name, error, "it has ", part.file.size(), " of its ", size, " bytes");
}

bool Image::open(const Directory& directory, Error& error) {
  directory_ = &directory;
  for (size_t area = 0; area < kAreaCount; ++area) {
    const size_t size = directory.superblock().area_sizes[area];
    if (!open_part(kAreas[area].file, size, pages_[area], error) ||
        !open_part(kAreas[area].sums_file, sums_size(size), sums_[area], error)) {
      return false;
    }
  }
  return true;
}

void Image::close() {
  for (Part& part : pages_) part.file.close();
  for (Part& part : sums_) part.file.close();
}

bool Image::trim(Error& error) const {
  const auto cut = [&](const char* name, const os::File& file, size_t size) {
    return file.size() <= static_cast<long>(size) ||
           (directory_->check(file.resize(size), "shorten", name, error) &&
            directory_->check(file.sync(), "sync", name, error));
  };
  for (size_t area = 0; area < kAreaCount; ++area) {
    const size_t size = directory_->superblock().area_sizes[area];
    if (!cut(kAreas[area].file, pages_[area].file, size) ||
        !cut(kAreas[area].sums_file, sums_[area].file, sums_size(size))) {
      return false;
    }
  }
  return true;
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
  if (!read(first, pages, error)) return false;
  std::array<uint64_t, 64> sums{};
  for (size_t i = 0; i < pages.size(); ++i) {
    if (i % sums.size() == 0 && !read_sums(first + i, sums, error)) return false;
    if (page_checksum(pages[i]) != sums[i % sums.size()]) return report_damage(first + i, error);
  }
  return true;
}

bool Image::report_damage(PageIndex page, Error& error) const {
  return directory_->damaged(kAreas[place_of(page).area].file, error, "the page at ",
                             os::Hex{address_of_page(page)}, " does not match its checksum");
}

bool Image::write(PageIndex first, std::span<const Page> pages, Error& error) {
  const auto [area, page] = place_of(first);
  pages_[area].dirty = true;
  return directory_->check(pages_[area].file.write_at(pages.data(), pages.size_bytes(), page * kPageSize),
                           "write", kAreas[area].file, error);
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

bool Image::sync_part(const char* name, Part& part, Error& error) {
  return !std::exchange(part.dirty, false) || directory_->check(part.file.sync(), "sync", name, error);
}

bool Image::sync_sums(Error& error) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!sync_part(kAreas[area].sums_file, sums_[area], error)) return false;
  }
  return true;
}

bool Image::sync(Error& error) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!sync_part(kAreas[area].file, pages_[area], error)) return false;
  }
  return sync_sums(error);
}

}  // namespace nv::store

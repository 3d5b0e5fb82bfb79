// The image: what ended regions wrote, with a checksum for each page.
#pragma once

#include "store/directory.h"

namespace nv::store {

// A run of pages never crosses from one area into the next.
class Image {
 public:
  bool open(const Directory& directory, Error& error);
  void close();
  // Cuts off what the superblock does not count, as a discarded store leaves.
  bool trim(Error& error) const;

  // Pages past the end read as zeros. Neither verifies.
  bool read(PageIndex first, std::span<Page> pages, Error& error) const;
  bool read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const;
  // Fails on the first page that does not match its checksum.
  bool read_verified(PageIndex first, std::span<Page> pages, Error& error) const;
  bool report_damage(PageIndex page, Error& error) const;

  bool write(PageIndex first, std::span<const Page> pages, Error& error);
  bool write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error);
  bool discard(PageIndex first, size_t count, Error& error);
  bool sync_sums(Error& error);
  bool sync(Error& error);

 private:
  struct Part {
    os::File file;
    bool dirty = false;
  };
  struct Place {
    size_t area;
    size_t page;  // From the start of the area.
  };

  static Place place_of(PageIndex page);
  bool open_part(const char* name, size_t size, Part& part, Error& error);
  bool sync_part(const char* name, Part& part, Error& error);

  const Directory* directory_ = nullptr;
  std::array<Part, kAreaCount> pages_;
  std::array<Part, kAreaCount> sums_;
};

}  // namespace nv::store

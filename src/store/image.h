// The image: what ended regions wrote, with a checksum for each page.
#pragma once

#include "store/directory.h"

namespace nv::store {

// A run of pages never crosses from one area into the next.
class Image {
 public:
  // Missing files read as zeros. A writer creates those that the superblock does not need.
  // With `creates_all`, it creates the others too.
  bool open(const Directory& directory, Error& error, bool creates_all = false);
  const os::File& file(size_t area, bool sums) const { return (sums ? sums_ : pages_)[area].file; }
  // Whether one of the files has all the bytes that the superblock counts, and whether all have.
  bool check_size(size_t area, bool sums, Error& error) const;
  bool check_sizes(Error& error) const;
  uint64_t disk_usage() const;
  void close();
  void fix_descriptors() const;
  // Cuts off what lies beyond the sizes, as a discarded store leaves; with `extend`, also adds what is
  // lacking.
  bool fit(const AreaSizes& sizes, bool extend, Error& error);

  // Lets the disk begin on pages that will soon be read.
  void expect(PageIndex first, size_t count) const;
  // Pages past the end read as zeros. Neither verifies.
  bool read(PageIndex first, std::span<Page> pages, Error& error) const;
  bool read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const;
  // Both fail on the first page that does not match its checksum.
  bool verify(PageIndex first, std::span<const Page> pages, Error& error) const;
  bool read_verified(PageIndex first, std::span<Page> pages, Error& error) const;
  // Lets read_uncached() work on the heap, if that is large enough to gain and the file system allows it.
  void open_uncached();
  // Reads into memory that is aligned to a page, without a copy in the page cache, and does not verify.
  // Returns false if it cannot, or if the cache has most of them anyway.
  bool read_uncached(PageIndex first, std::span<Page> pages) const;
  bool report_damage(PageIndex page, Error& error) const;
  // The first address in the range at which a page or its checksum may be other than zero, or the range's
  // end.
  Address next_data(ByteRange range) const;

  // Takes disk blocks for the pages and their checksums, where the file system can. Returns 0 or an error.
  long reserve(PageIndex first, size_t count) const;
  // Gives back those that lie past the files' ends.
  void unreserve() const;
  bool write(PageIndex first, std::span<const Page> pages, Error& error);
  bool write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error);
  bool discard(PageIndex first, size_t count, Error& error);
  // Writes either or both, unsynced. Unlike the others, it may be called from any thread.
  bool overwrite(PageIndex index, const Page* page, const uint64_t* sum, Error& error) const;
  // Lets the disk begin on what sync() will wait for.
  void start_sync() const;
  // Both sync the files that this object has changed, or that were marked.
  bool sync_sums(Error& error);
  bool sync(Error& error);
  void mark_unsynced();

 private:
  struct Part {
    os::File file;
    FileId id{};
    bool dirty = false;
  };
  struct Place {
    size_t area;
    size_t page;  // From the start of the area.
  };

  static Place place_of(PageIndex page);
  bool sync_part(Part& part, Error& error);

  const Directory* directory_ = nullptr;
  std::array<Part, kAreaCount> pages_;
  std::array<Part, kAreaCount> sums_;
  os::File uncached_heap_;
};

}  // namespace nv::store

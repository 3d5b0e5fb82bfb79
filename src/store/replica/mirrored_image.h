// The images of a store's mirrors, as one. Writes go to each, and what is damaged on one is read from the
// other.
#pragma once

#include "store/replica/mirrors.h"

namespace nv::store {

class Replay;

// The functions without a comment are Image's. Those that are const may be called from any thread.
class MirroredImage {
 public:
  static constexpr size_t kMostScrubbed = 256;

  constexpr explicit MirroredImage(Mirrors& mirrors) : mirrors_(mirrors) {}

  // Also repairs what it finds damaged. No truncation may be writing these pages.
  bool read_verified(PageIndex first, std::span<Page> pages, Error& error) const;
  // The same, for many pages that are unlikely to be read again, into memory that is aligned to a page.
  bool read_in_bulk(PageIndex first, std::span<Page> pages, Error& error) const;
  bool read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const;
  void expect(PageIndex first, size_t count) const { mirrors_.lead().image.expect(first, count); }
  Address next_data(ByteRange range) const;
  long reserve(PageIndex first, size_t count) const;

  // Gives the pages and their checksums as `replay` leaves them. Writing them is what repairs them.
  bool read_redone(const Replay& replay, PageIndex first, std::span<Page> pages, std::span<uint64_t> sums,
                   Error& error) const;
  // Reads pages from every mirror in step, repairs all that it can, and copies them to a mirror that is
  // filling.
  bool scrub(PageIndex first, size_t count, Error& error);

  bool write(PageIndex first, std::span<const Page> pages, Error& error);
  bool write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error);
  bool discard(PageIndex first, size_t count, Error& error);
  bool sync_sums(Error& error);
  bool sync(Error& error);

 private:
  bool read(const Replay* replay, PageIndex first, std::span<Page> pages, std::span<uint64_t> sums,
            std::span<const Page> their_pages, Error& error) const;
  bool settle(const Replay* replay, PageIndex index, Page& page, uint64_t& sum, Error& error) const;
  void repair(const Replay* replay, PageIndex index, const Page& page, uint64_t sum) const;

  Mirrors& mirrors_;
};

}  // namespace nv::store

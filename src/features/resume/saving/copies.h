// The pages that have been copied aside, and are yet to be written.
#pragma once

#include "features/resume/stored/job_map.h"
#include "os/pinned.h"

namespace nv::resume {

class PageCopies : os::Pinned {
 public:
  // There is always room for so many.
  static constexpr size_t kFewest = 8 * kChunkPages;

  struct Origin {
    uint32_t chunk;
    uint32_t page;
  };

  PageCopies() : fewest_(kFewest), pages_(fewest_.begin(), kFewest) {}

  // While it is empty: makes room for up to `most` pages, and takes the memory for `expected` now.
  void prepare(size_t expected, size_t most);
  // How many would take half of the memory that is left.
  static size_t affordable();

  size_t size() const { return origins_.size(); }
  size_t room() const { return pages_.size() - size(); }
  // Returns the place to copy the page to.
  store::Page& add(uint32_t chunk, size_t page) {
    origins_.push_back({chunk, static_cast<uint32_t>(page)});
    return pages_[size() - 1];
  }
  const store::Page& page(size_t index) const { return pages_[index]; }
  Origin origin(size_t index) const { return origins_[index]; }

  // Keeps the first so many.
  void keep(size_t count) { origins_.resize(count); }
  // These give memory back: that of some which have been written, and all that prepare() took.
  void release(size_t first, size_t end) const;
  void release_all();

 private:
  os::ScopedArray<store::Page> fewest_;
  std::span<store::Page> pages_;
  os::ScopedArray<Origin> origins_;
};

}  // namespace nv::resume

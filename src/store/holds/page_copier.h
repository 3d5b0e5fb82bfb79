// Copying pages of the image to their slots in `kept`, with as little of the writer's CPU time as can be.
#pragma once

#include "store/replica/mirrored_image.h"

namespace nv::store {

struct SlotEntry {
  SlotIndex slot;
  KeptEntry entry;
};

class PageCopier {
 public:
  // With `is_synced`, the copies will be synced at once, so nothing is gained by caching them.
  PageCopier(Mirrors& mirrors, const MirroredImage& image, bool is_synced)
      : mirrors_(mirrors), image_(image), is_synced_(is_synced) {}

  // They are in the order of their pages, and of their slots. Fills in the entries' `sum`.
  bool copy(std::span<SlotEntry> copies, Error& error);

 private:
  bool read_run(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, Error& error) const;
  bool copy_through_buffer(std::span<SlotEntry> copies, Error& error);
  bool copy_from_mapping(std::span<SlotEntry> copies);
  long write_run(const Mirror& mirror, std::span<const SlotEntry> copies, std::span<const Page* const> pages);

  Mirrors& mirrors_;
  const MirroredImage& image_;
  bool is_synced_;
  os::ScopedArray<Page> buffer_;
  os::ScopedArray<uint64_t> sums_;
  os::ScopedArray<const Page*> sources_;
  os::ScopedArray<iovec> parts_;
};

}  // namespace nv::store

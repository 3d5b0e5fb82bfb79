// Reading a file's copy from the image of a store that no program is using.
#pragma once

#include "features/files/stored/write_back.h"
#include "store/store.h"

namespace nv::files {

// Of whole pages, which it verifies.
bool read_image(const store::Store& store, ByteRange range, void* copy, store::Error& error);

class StoredCopy final : public Memory {
 public:
  explicit StoredCopy(const store::Store& store) : store_(store) {}

  // Comes first. The name is that of a file's object.
  bool find(const heap::NameRecord& name, store::Error& error);
  // The address at which it starts, which in a segment is 0.
  Address start() const { return start_; }
  // Where the image has that byte, if it is not zeros.
  Address place_of_record() const;

  bool read(ByteRange range, void* copy, store::Error& error) const override;
  Address next_data(ByteRange range) const override;

 private:
  struct Part {
    size_t offset;
    store::ExtentIndex extent;
  };

  bool find_parts(store::SegmentId segment, store::Error& error);
  // Those that end after the offset.
  std::span<const Part> parts_from(size_t offset) const;

  const store::Store& store_;
  Address start_ = 0;
  os::ScopedArray<Part> parts_;  // Of a segment, in order.
};

}  // namespace nv::files

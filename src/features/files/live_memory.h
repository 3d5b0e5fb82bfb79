// Reading the copy of a file that is held.
#pragma once

#include "features/files/managed_files.h"
#include "features/files/stored/write_back.h"

namespace nv::files {

// Reading through the view would give memory to every hole.
class PublishedMemory : public Memory {
 public:
  bool read(ByteRange range, void* copy, store::Error& /*error*/) const override {
    peek_file_segment(range, copy);
    return true;
  }
  Address next_data(ByteRange range) const override {
    const ByteRange data = from_next_data_in_file_segment(range);
    return data.empty() ? range.end : data.begin;
  }
};

// With private pages, only the view has what an open region has written.
class ViewedMemory final : public PublishedMemory {
 public:
  bool read(ByteRange range, void* copy, store::Error& /*error*/) const override {
    std::memset(copy, 0, range.size());
    for_each_data(range, [&](ByteRange data) {
      std::memcpy(at(address_of(copy) + (data.begin - range.begin)), at(data.begin), data.size());
    });
    return true;
  }
};

}  // namespace nv::files

// Reading the heap or a segment by the addresses that a program uses.
#pragma once

#include <map>

#include "cli/audit/reader.h"
#include "store/extents.h"

namespace nv::cli {

struct Memory {
  store::SegmentId segment = 0;  // 0 for the heap.
  Address base = 0;
  std::map<uint32_t, store::ExtentIndex> extents;  // By chunk.

  uint32_t chunk_of(Address address) const { return (address - base) / store::kExtentSize; }
  // Where the store keeps that byte, or 0 if its chunk has no extent.
  Address stored_at(Address address) const;
  // Calls visit(part, where the store keeps it) for the parts of the range that have extents.
  void for_each_part(ByteRange range, const std::function<void(ByteRange, Address)>& visit) const;
  // Calls `visit` for ranges that cover all but the holes of a range of whole pages.
  void for_each_data(const Reader& reader, ByteRange range,
                     const std::function<void(ByteRange)>& visit) const;
  // The same for each page that is not zeros.
  void for_each_page(Reader& reader, ByteRange range,
                     const std::function<void(Address, const store::Page&)>& visit) const;
  // Where the last such page ends, or 0.
  Address end_of_data(Reader& reader, ByteRange range) const;

  void read(Reader& reader, Address address, void* to, size_t size) const;
  template <class T>
  T read(Reader& reader, Address address) const {
    T value{};
    read(reader, address, &value, sizeof value);
    return value;
  }
};

}  // namespace nv::cli

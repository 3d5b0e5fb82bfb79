#include "cli/audit/memory.h"

namespace nv::cli {

Address Memory::stored_at(Address address) const {
  Address found = 0;
  for_each_part(ByteRange::sized(address, 1), [&](ByteRange, Address stored) { found = stored; });
  return found;
}

void Memory::for_each_part(ByteRange range, const std::function<void(ByteRange, Address)>& visit) const {
  if (range.empty()) return;
  if (segment == 0) return visit(range, range.begin);
  for (auto extent = extents.lower_bound(chunk_of(range.begin)); extent != extents.end(); ++extent) {
    const ByteRange part =
        ByteRange::sized(base + extent->first * store::kExtentSize, store::kExtentSize) & range;
    if (part.empty()) break;
    visit(part, store::range_of_extent(extent->second).begin + part.begin % store::kExtentSize);
  }
}

void Memory::for_each_data(const Reader& reader, ByteRange range,
                           const std::function<void(ByteRange)>& visit) const {
  for_each_part(range, [&](ByteRange part, Address stored) {
    cli::for_each_data(reader.snapshot(), ByteRange::sized(stored, part.size()), [&](ByteRange data) {
      return visit(ByteRange::sized(part.begin + (data.begin - stored), data.size())), true;
    });
  });
}

void Memory::for_each_page(Reader& reader, ByteRange range,
                           const std::function<void(Address, const store::Page&)>& visit) const {
  std::vector<store::Page> pages;
  for_each_data(reader, range, [&](ByteRange data) {
    pages.resize(data.size() / kPageSize);
    read(reader, data.begin, pages.data(), data.size());
    for (size_t i = 0; i < pages.size(); ++i) {
      if (!os::is_zero(&pages[i], kPageSize)) visit(data.begin + i * kPageSize, pages[i]);
    }
  });
}

Address Memory::end_of_data(Reader& reader, ByteRange range) const {
  Address end = 0;
  for_each_page(reader, range, [&](Address address, const store::Page&) { end = address + kPageSize; });
  return end;
}

void Memory::read(Reader& reader, Address address, void* to, size_t size) const {
  if (segment != 0) std::fill_n(static_cast<char*>(to), size, '\0');
  for_each_part(ByteRange::sized(address, size), [&](ByteRange part, Address stored) {
    reader.read(stored, static_cast<char*>(to) + (part.begin - address), part.size());
  });
}

}  // namespace nv::cli

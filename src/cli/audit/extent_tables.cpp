#include "cli/audit/segments.h"

#include "cli/extension.h"

namespace nv::cli {
namespace {

using store::ExtentIndex;
using store::ExtentRecord;
using store::kExtentSize;

ExtentIndex extent_at(Address address) { return store::extent_of(store::page_of(address)); }

class TableAuditor {
 public:
  TableAuditor(Reader& reader, Census& census)
      : reader_(reader), census_(census), area_(used_part(reader.snapshot(), store::kExtentArea)) {}

  void run() {
    for (Address table = area_.begin; table < area_.end; table += store::kExtentsPerTable * kExtentSize)
      read_table(extent_at(table));
    find_unowned_data();
    set_aside();
  }

 private:
  bool has_data(ExtentIndex extent) {
    return Memory().end_of_data(reader_, store::range_of_extent(extent)) != 0;
  }

  void read_table(ExtentIndex table) {
    std::vector<ExtentRecord> records(store::kExtentsPerTable);
    Memory().for_each_page(
        reader_, store::range_of_extent(table), [&](Address address, const store::Page& page) {
          std::memcpy(&records[address % kExtentSize / sizeof(ExtentRecord)], &page, kPageSize);
        });
    if (records[0].segment != 0 || !records[0].is_plausible())
      census_.found("extent " + std::to_string(table) + " is a table, but its record says otherwise",
                    "correct the record", Edit::of(store::address_of_extent_record(table), ExtentRecord{}));
    for (ExtentIndex i = 1; i < records.size(); ++i) take(table + i, records[i]);
  }

  size_t largest_size_of(store::SegmentId segment) {
    for (Extension* extension : extensions()) {
      if (const std::optional<size_t> size = extension->largest_size_of(segment)) return *size;
    }
    census_.needs_other_build = true;
    return store::kLargestSegment;
  }

  void take(ExtentIndex extent, ExtentRecord record) {
    if (!record.is_plausible()) return reject(extent, "has an invalid record");
    if (record.segment == 0) return;
    const auto known = census_.segments.find(record.segment);
    Memory& memory =
        known != census_.segments.end() ? known->second.memory : census_.unlisted[record.segment];
    memory.segment = record.segment;
    const size_t size = known != census_.segments.end() ? known->second.arena.data().end - memory.base
                                                        : largest_size_of(record.segment);
    if (record.chunk * kExtentSize >= size) return reject(extent, "lies beyond the end of its segment");
    census_.extents[extent] = record;
    const auto [held, is_first] = memory.extents.try_emplace(record.chunk, extent);
    if (is_first) return;
    if (!has_data(held->second)) std::swap(held->second, extent);
    reject(extent, "is for the same addresses as extent " + std::to_string(held->second));
  }

  void reject(ExtentIndex extent, const std::string& damage) {
    census_.findings.push_back({"extent " + std::to_string(extent) + " " + damage, "give up what it holds"});
    census_.extents[extent] = {};
  }

  void find_unowned_data() {
    for (ByteRange left = area_;
         !left.empty() && (left.begin = reader_.snapshot().next_data(left)) < left.end;) {
      const ExtentIndex extent = extent_at(left.begin);
      if (!store::is_table(extent) && !census_.extents.contains(extent) && has_data(extent))
        reject(extent, "is free, but holds data");
      left.begin = store::range_of_extent(extent).end;
    }
  }

  // A free extent must hold zeros. So rejected ones go to segments that do not exist, for a program to sweep.
  void set_aside() {
    constexpr uint32_t kChunks = kTiB / kExtentSize;
    ExtentRecord next{census_.swept_segments_end, kChunks};
    for (auto& [extent, record] : census_.extents) {
      if (record.segment != 0) continue;
      while (next.chunk == kChunks || census_.segments.contains(next.segment) ||
             census_.unlisted.contains(next.segment))
        next = {next.segment - 1, 0};
      record = next;
      ++next.chunk;
      census_.edits.push_back(Edit::of(store::address_of_extent_record(extent), record));
    }
  }

  Reader& reader_;
  Census& census_;
  ByteRange area_;
};

}  // namespace

void read_extent_tables(Reader& reader, Census& census) { TableAuditor(reader, census).run(); }

Address provide_extent(Census& census, Memory& memory, Address address) {
  if (const Address stored = memory.stored_at(address); stored != 0) return stored;
  ExtentIndex extent = census.extents.empty() ? 0 : census.extents.rbegin()->first;
  for (ExtentIndex tried = 0; store::is_table(extent) || census.extents.contains(extent); ++tried) {
    if (tried == store::kMaxExtents) return 0;
    extent = (extent + 1) % store::kMaxExtents;
  }
  const ExtentRecord record = census.extents[extent] = {memory.segment, memory.chunk_of(address)};
  memory.extents[record.chunk] = extent;
  census.edits.push_back(Edit::of(store::address_of_extent_record(extent), record));
  return memory.stored_at(address);
}

}  // namespace nv::cli

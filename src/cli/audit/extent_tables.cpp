#include "cli/audit/extent_tables.h"

#include "cli/report.h"

namespace nv::tool {
namespace {

using store::FrameIndex;
using store::FrameRecord;
using store::kFrameSize;

FrameIndex frame_at(Address address) { return store::frame_of(store::page_of(address)); }

class TableAuditor {
 public:
  TableAuditor(Reader& reader, Census& census)
      : reader_(reader), census_(census), area_(used_part(reader.snapshot(), store::kFrameArea)) {}

  void run() {
    for (Address table = area_.begin; table < area_.end; table += store::kFramesPerTable * kFrameSize)
      read_table(frame_at(table));
    find_unowned_data();
    if (!orphans_.empty())
      census_.notes.push_back(counted(orphans_.size(), "space or pool") +
                              " that a crash left without an entry in the catalogue; the next program to use "
                              "spaces or pools frees the frames");
    set_aside();
  }

 private:
  bool has_data(FrameIndex frame) { return Memory().end_of_data(reader_, store::range_of_frame(frame)) != 0; }

  void read_table(FrameIndex table) {
    std::vector<FrameRecord> records(store::kFramesPerTable);
    Memory().for_each_page(
        reader_, store::range_of_frame(table), [&](Address address, const store::Page& page) {
          std::memcpy(&records[address % kFrameSize / sizeof(FrameRecord)], &page, kPageSize);
        });
    if (records[0].vault != 0 || !records[0].is_plausible())
      census_.found("frame " + std::to_string(table) + " is a table, but its record says otherwise",
                    "correct the record", Edit::of(store::address_of_frame_record(table), FrameRecord{}));
    for (FrameIndex i = 1; i < records.size(); ++i) take(table + i, records[i]);
  }

  void take(FrameIndex frame, FrameRecord record) {
    if (!record.is_plausible()) return reject(frame, "has an invalid record");
    if (record.vault == 0) return;
    const auto known = census_.vaults.find(record.vault);
    const bool is_file = store::is_file_vault(record.vault);
    Memory& memory = known != census_.vaults.end() ? known->second.memory
                     : is_file                     ? census_.files[record.vault]
                                                   : orphans_[record.vault];
    memory.vault = record.vault;
    const heap::Arena arena = known != census_.vaults.end() ? known->second.arena : spaces::kSpaceArena;
    if (!is_file && record.chunk * kFrameSize >= arena.data().end - arena.books().begin)
      return reject(frame, "lies beyond the end of its space or pool");
    census_.frames[frame] = record;
    const auto [held, is_first] = memory.frames.try_emplace(record.chunk, frame);
    if (is_first) return;
    if (!has_data(held->second)) std::swap(held->second, frame);
    reject(frame, "is for the same addresses as frame " + std::to_string(held->second));
  }

  void reject(FrameIndex frame, const std::string& damage) {
    census_.findings.push_back({"frame " + std::to_string(frame) + " " + damage, "give up what it holds"});
    census_.frames[frame] = {};
  }

  void find_unowned_data() {
    for (ByteRange left = area_;
         !left.empty() && (left.begin = reader_.snapshot().next_data(left)) < left.end;) {
      const FrameIndex frame = frame_at(left.begin);
      if (!store::is_table(frame) && !census_.frames.contains(frame) && has_data(frame))
        reject(frame, "is free, but holds data");
      left.begin = store::range_of_frame(frame).end;
    }
  }

  // A free frame must hold zeros. So rejected ones go to spaces that do not exist, for a program to sweep.
  void set_aside() {
    constexpr uint32_t kChunks = spaces::kWindow.size() / kFrameSize;
    FrameRecord next{store::kMaxVaults, kChunks};
    for (auto& [frame, record] : census_.frames) {
      if (record.vault != 0) continue;
      while (next.chunk == kChunks || census_.vaults.contains(next.vault) || orphans_.contains(next.vault))
        next = {next.vault - 1, 0};
      record = next;
      ++next.chunk;
      census_.edits.push_back(Edit::of(store::address_of_frame_record(frame), record));
    }
  }

  Reader& reader_;
  Census& census_;
  ByteRange area_;
  std::map<store::VaultId, Memory> orphans_;
};

}  // namespace

void read_frame_tables(Reader& reader, Census& census) { TableAuditor(reader, census).run(); }

Address provide_frame(Census& census, Memory& memory, Address address) {
  if (const Address stored = memory.stored_at(address); stored != 0) return stored;
  FrameIndex frame = census.frames.empty() ? 0 : census.frames.rbegin()->first;
  for (FrameIndex tried = 0; store::is_table(frame) || census.frames.contains(frame); ++tried) {
    if (tried == store::kMaxFrames) return 0;
    frame = (frame + 1) % store::kMaxFrames;
  }
  const FrameRecord record = census.frames[frame] = {memory.vault, memory.chunk_of(address)};
  memory.frames[record.chunk] = frame;
  census.edits.push_back(Edit::of(store::address_of_frame_record(frame), record));
  return memory.stored_at(address);
}

}  // namespace nv::tool

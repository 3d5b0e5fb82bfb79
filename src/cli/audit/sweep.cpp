#include "cli/audit/sweep.h"

#include "cli/audit/metadata.h"
#include "cli/audit/segments.h"
#include "cli/extension.h"
#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::cli {
namespace {

void append(store::LogWriter& log, store::RecordKind kind, store::RegionId region,
            const store::Change& change) {
  const std::span bytes(reinterpret_cast<const std::byte*>(&change), change.size);
  const os::Locked locked(log);
  log.append(kind, {&region, 1}, {bytes, store::checksum(bytes), store::Reach::kDescriptor});
}

const store::Change& encode(const Edit& edit, std::byte* buffer) {
  store::Page page{};
  store::ByteMasks masks{};
  uint64_t lines = 0;
  const size_t begin = edit.address % kPageSize;
  std::ranges::copy(edit.bytes, reinterpret_cast<char*>(&page) + begin);
  for (size_t byte = begin; byte < begin + edit.bytes.size(); ++byte) {
    lines |= uint64_t{1} << byte / store::kLineSize;
    masks[byte / store::kLineSize] |= uint64_t{1} << byte % store::kLineSize;
  }
  return store::encode_write(buffer, store::page_of(edit.address), page, lines, masks);
}

}  // namespace

Sweep::Step Sweep::plan_segment(Reader& reader, const Segment& segment, std::span<const Unreachable> blocks) {
  Step step;
  Metadata metadata(reader, segment.memory, segment.arena);
  for (const Block& block : blocks) {
    metadata.deallocate(block);
    if (block.is_large())
      segment.memory.for_each_part(block.range(), [&](ByteRange part, Address stored) {
        step.discards.push_back(ByteRange::sized(stored, part.size()));
      });
    segment.owner->free_block(reader, segment, block, step.edits);
  }
  std::ranges::move(metadata.changes(), std::back_inserter(step.edits));
  return step;
}

bool Sweep::plan(const store::Snapshot& snapshot, const Census& census,
                 const std::vector<Unreachable>& blocks, store::Error& error) {
  Reader reader(snapshot);
  Census tables;
  tables.extents = census.extents;
  for (auto block = blocks.begin(); block != blocks.end();) {
    if (block->holder == &census) {
      steps_.push_back({std::vector(block->is_large() ? 1 : 0, block->range()),
                        {edit_state(*block, heap::BlockState::kFree)}});
      ++block;
      continue;
    }
    const Segment& segment = census.segments.at(block->holder->memory.segment);
    const auto end =
        std::find_if(block, blocks.end(), [&](const auto& next) { return next.holder != &segment; });
    Step& step = steps_.emplace_back(plan_segment(reader, segment, {std::exchange(block, end), end}));
    // The record of a vast block's last span may never have been written.
    Memory memory = segment.memory;
    for (Edit& edit : step.edits) {
      edit.address = provide_extent(tables, memory, edit.address);
      if (edit.address == 0)
        return error.set(ENOSPC, "the store has no free extent for the metadata of ", segment.title);
    }
    std::ranges::move(std::exchange(tables.edits, {}), std::back_inserter(step.edits));
  }
  return reader.is_sound(error);
}

bool Sweep::commit(store::Store& store, store::Error& error) const {
  if (steps_.empty()) return true;
  if (!store.start(ByteRange::sized(0, store::kMaxLogSize), false, error)) return false;
  store::RegionId region = 0;
  for (const Step& step : steps_) {
    ++region;
    for (const ByteRange& range : step.discards)
      append(store.log(), store::RecordKind::kChanges, region,
             {store::page_of(range.begin), sizeof(store::Change), store::ChangeKind::kDiscard,
              range.size() / kPageSize});
    for (const Edit& edit : step.edits) {
      alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
      append(store.log(),
             &edit == &step.edits.back() ? store::RecordKind::kRegionEnd : store::RecordKind::kChanges,
             region, encode(edit, buffer));
    }
  }
  return store.directory().check(store.log().sync(), "write", store::FileId::kLog, error) &&
         store.finish(error);
}

}  // namespace nv::cli

#include "cli/audit/sweep.h"

#include <memory>

#include "cli/audit/metadata.h"
#include "cli/audit/segments.h"
#include "cli/extension.h"
#include "store/holds/draft.h"

namespace nv::cli {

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
  const auto draft = std::make_unique<store::Draft>();
  const auto discard = [&](ByteRange range) { return draft->discard(range, error); };
  const auto write = [&](const Edit& edit) {
    return draft->write(edit.address, std::as_bytes(std::span(edit.bytes)), error);
  };
  const auto take = [&](const Step& step) {
    return std::ranges::all_of(step.discards, discard) && std::ranges::all_of(step.edits, write);
  };
  return draft->start(store, error) && std::ranges::all_of(steps_, take) && draft->seal(error) &&
         store.commit_draft(store.directory().superblock(), draft->sizes(), error);
}

}  // namespace nv::cli

#include "features/resume/saving/chunk_table.h"

namespace nv::resume {

bool ChunkTable::adopt_map() {
  bool is_sound = true;
  for (ChunkIndex index = 0; const StoredChunk& chunk : map_.chunks()) {
    states_.push_back({});
    states_.back().stored = chunk.stored();
    for (size_t page = 0; page < kChunkPages; ++page)
      is_sound &= chunk.sums[page] == 0 || slots_.claim(chunk.slots[page]);
    stored_pages_ += std::popcount(chunk.stored());
    if (chunk.key_plus_one != 0) by_key_[chunk.key()] = index + 1;
    if (chunk.key_plus_one == 0) unused_.push_back(index);
    ++index;
  }
  return is_sound;
}

std::optional<ChunkIndex> ChunkTable::find(Address key) const {
  const ChunkIndex* found = by_key_.find(key);
  return found != nullptr && *found != 0 ? std::optional(*found - 1) : std::nullopt;
}

ChunkIndex ChunkTable::find_or_add(Address key) {
  if (const std::optional<ChunkIndex> known = find(key)) return *known;
  if (unused_.empty()) {
    unused_.push_back(static_cast<ChunkIndex>(states_.size()));
    states_.push_back({});
    map_.grow();
  }
  const ChunkIndex index = unused_.pop_back();
  map_.chunks()[index].key_plus_one = key + 1;
  states_[index] = {};
  states_[index].suspect = kWholeChunk;
  by_key_[key] = index + 1;
  return index;
}

// It asks the file only where no chunk follows that is known to have data.
void ChunkTable::search(const Source& source, os::Array<ChunkIndex>& found) {
  const auto has_data = [&](size_t offset) {
    const std::optional<ChunkIndex> index = find(source.keys.begin + offset);
    return index && states_[*index].mappable != 0;
  };
  ++searches_;
  found.clear();
  for (ByteRange rest{0, static_cast<size_t>(std::max(source.file.size(), 0L))};
       !(rest = source.file.from_next_data(rest)).empty();) {
    rest.begin = align_down(rest.begin, kChunkSize);
    do {
      found.push_back(find_or_add(source.keys.begin + rest.begin));
      states_[found.back()].seen_in = searches_;
      rest.begin += kChunkSize;
    } while (!rest.empty() && has_data(rest.begin));
  }
}

void ChunkTable::drop_unseen(ByteRange keys, uint64_t searches) {
  for (ChunkIndex index = 0; index < states_.size(); ++index) {
    StoredChunk& chunk = map_.chunks()[index];
    if (states_[index].seen_in > searches || chunk.key_plus_one == 0 || !keys.contains(chunk.key())) continue;
    for (size_t page = 0; page < kChunkPages; ++page) replace(index, page, 0);
    by_key_[chunk.key()] = 0;
    chunk = {};
    unused_.push_back(index);
  }
}

void ChunkTable::replace(ChunkIndex index, size_t page, uint64_t sum) {
  StoredChunk& chunk = map_.chunks()[index];
  ChunkState& state = states_[index];
  const PageMask bit = mask_of(page, 1);
  if ((state.stored & bit) != 0) {
    (state.fresh & bit) != 0 ? slots_.free(chunk.slots[page]) : slots_.retire(chunk.slots[page]);
    --stored_pages_;
  }
  chunk.sums[page] = sum;
  chunk.slots[page] = sum != 0 ? slots_.take(++stored_pages_) : 0;
  state.stored = sum != 0 ? state.stored | bit : state.stored & ~bit;
  state.fresh = sum != 0 ? state.fresh | bit : state.fresh & ~bit;
}

void ChunkTable::end_epoch(uint64_t epoch) {
  for (ChunkState& state : states_) state.fresh = 0;
  slots_.end_epoch(epoch);
}

}  // namespace nv::resume

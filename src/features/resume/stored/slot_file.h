// Reading the slots of `job.pages`, and mending them from the other mirror's.
#pragma once

#include "features/resume/stored/job_map.h"
#include "store/replica/mirrors.h"

namespace nv::resume {

using ChunkPages = std::span<store::Page, kChunkPages>;

// Calls visit(first page, count) for each run of these pages that lies in a run of slots.
template <class Visit>
void for_each_run_of_slots(const StoredChunk& chunk, PageMask pages, Visit visit) {
  for_each_run_in(pages, [&](size_t first, size_t count) {
    for (const size_t end = first + count; first < end; first += count) {
      for (count = 1; first + count < end && chunk.slots[first + count] == chunk.slots[first] + count;)
        ++count;
      visit(first, count);
    }
  });
}

// Reads the wanted pages, which are stored, into their places. Returns those that are damaged.
PageMask read_slots(const os::File& file, const StoredChunk& chunk, PageMask wanted, ChunkPages pages);
bool report_damaged_slots(const store::Directory& directory, size_t count, store::Error& error);

// These read all of the chunk's stored pages, and fail if one is sound on no mirror. The first reads the
// other mirror only for what is damaged, and the second in any case.
bool read_chunk(store::Mirrors& mirrors, const StoredChunk& chunk, ChunkPages pages, store::Error& error);
bool scrub_chunk(store::Mirrors& mirrors, const StoredChunk& chunk, ChunkPages pages, store::Error& error);

// Scrubs every chunk, even after one has failed.
bool scrub_chunks(store::Mirrors& mirrors, const JobMap& map, store::Error& error);
bool sync_slots(store::Mirrors& mirrors, store::Error& error);

}  // namespace nv::resume

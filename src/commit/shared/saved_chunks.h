// Copies of frozen chunks, for a commit that has yet to read what a thread is about to overwrite.
//
// They lie in slots of the working copy's file, which no thread maps. Getting and freeing memory costs
// several times as much as the copying, so slots are used again, and kept while commits need them.
//
// Callers take turns for each chunk.
#pragma once

#include "commit/shared/shared_pages.h"

namespace nv::commit {

// A chunk is saved once in a commit, at most.
void save_chunk(Address chunk);

class SavedChunk {
 public:
  explicit SavedChunk(Address chunk);

  bool is_zero() const { return parts_ == 0; }
  // The offsets are from the chunk's start.
  long read(ByteRange offsets, void* to) const;
  void drop() const;

 private:
  uint32_t slot_ = 0;
  uint32_t parts_ = 0;
};

// For the flusher, while no chunk is frozen. Each call gives back some memory that has not been needed.
void trim_saved_chunks();

}  // namespace nv::commit

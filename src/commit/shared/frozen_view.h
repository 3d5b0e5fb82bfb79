// A snapshot as the validator is shown it, one chunk at a time. For the flusher.
#pragma once

#include "commit/shared/shared_pages.h"
#include "commit/validator.h"

namespace nv::commit {

class FrozenChunk final : public Frozen {
 public:
  // While the world is stopped.
  static void note_snapshot();

  // `pages` are what the chunk held.
  FrozenChunk(Address chunk, std::span<const Page, kChunkPages> pages);

  void inspect(size_t page);
  bool read(Address address, void* to, size_t size) override;

 private:
  Territory territory_;
  Address address_;  // 0 if there is nothing to inspect.
  std::span<const Page, kChunkPages> pages_;
  Address cached_at_ = 0;
  bool is_cached_ = false;
  Page cache_;
};

}  // namespace nv::commit

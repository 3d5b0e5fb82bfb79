// Finding all that is damaged in a store, and what a repair would do about it.
#pragma once

#include "cli/audit/census.h"
#include "store/holds/snapshots.h"

namespace nv::cli {

class Examination final : public store::Salvager {
 public:
  // The snapshot must have been opened with this as its salvager.
  void examine(const store::Snapshot& snapshot);
  // Comes afterwards. A snapshot is damaged if what is kept for it is, or a page that it shares with the
  // image.
  void examine_snapshots(const std::string& path);

  std::vector<Finding> findings;
  std::vector<std::string> notes;  // Of what mends itself, or cannot be mended.
  Census census;
  uint64_t pages = 0;
  size_t snapshots = 0;
  std::vector<store::Holding> sound_snapshots;

 private:
  void restart() override;
  void found(store::Damage damage, const store::Error& error) override;
  void report_pages(const store::Snapshot& snapshot, ByteRange range);
  bool is_sound(const std::string& path, const char* name, store::Error& error) const;

  std::vector<ByteRange> damaged_pages_;
};

}  // namespace nv::cli

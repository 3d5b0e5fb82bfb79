// Finding all that is damaged in a store, and what a repair would do about it.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

class Examination final : public store::Salvager {
 public:
  // The snapshot must have been opened with this as its salvager.
  void examine(const store::Snapshot& snapshot);

  std::vector<Finding> findings;
  std::vector<std::string> notes;  // Of what mends itself, or cannot be mended.
  Census census;
  uint64_t pages = 0;

 private:
  void restart() override;
  void found(store::Damage damage, const store::Error& error) override;
  void report_pages(const store::Snapshot& snapshot, ByteRange range);
};

}  // namespace nv::cli

// Writing a snapshot to the redo log: whole pages, as one region, so that recovery applies all or none.
//
// It writes through the log's descriptor, and takes the log's lock for each record.
#pragma once

#include "os/clock.h"
#include "os/memory.h"
#include "store/log/log_writer.h"

namespace nv::snapshot {

// Its buffer is private to the process that first used it.
class PageLogger {
 public:
  // Since begin().
  struct Tally {
    size_t pages;
    size_t bytes;
    Duration appending;
  };

  // `before_append` is given the size of each record, while no lock is held.
  void begin(store::LogWriter& log, store::RegionId region, void (*before_append)(size_t) = nullptr);
  void add_page(store::PageIndex index, const store::Page& page);
  // Both numbers are multiples of store::kDiscardPages.
  void add_discard(store::PageIndex first, store::PageIndex count);
  bool is_empty() const { return changes_.empty() && tally_.bytes == 0; }
  // The snapshot counts once the log has been synced after this.
  void end() { append(store::RecordKind::kRegionEnd); }

  const Tally& tally() const { return tally_; }

 private:
  std::byte* room_for_change();
  void append(store::RecordKind kind);

  store::LogWriter* log_ = nullptr;
  store::RegionId region_ = 0;
  void (*before_append_)(size_t) = nullptr;
  os::Array<std::byte> changes_;
  Tally tally_{};
};

}  // namespace nv::snapshot

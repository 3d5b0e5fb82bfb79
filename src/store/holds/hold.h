// The holder's side of a hold: its lock, and the pages that have been kept for it.
#pragma once

#include "os/hash_map.h"
#include "store/holds/holders.h"
#include "store/page_groups.h"
#include "store/page_runs.h"

namespace nv::store {

struct HoldOptions {
  const char* name = nullptr;  // Of a snapshot. Null for the newest state.
  pid_t pid = 0;               // What others are told. 0 for the caller's.
  bool becomes_snapshot = false;
};

// Where it can have no lock, as in an old store on a read-only medium, a hold lasts until the image changes.
class Hold {
 public:
  // Call once.
  bool open(const char* path, const HoldOptions& options, Error& error);
  // Then call one of these, once.
  bool take_newest(Error& error);
  // Holds a snapshot's epoch, and opens its file.
  bool take_named(const char* name, os::File& file, Error& error);

  Epoch epoch() const { return epoch_; }
  uint64_t origin() const { return origin_; }
  const SnapshotFile& snapshot_file() const { return snapshot_; }
  // As of the last look.
  const Superblock& newest() const { return directory_.superblock(); }

  // Learns what has been kept, which is all that the image had lost when this was called. Fails if the hold
  // has been lost, or what is kept for it is damaged.
  bool look(Error& error);
  // These go by the last look. In what was read from the image, they put back what has changed since.
  bool put_back(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, Error& error) const;
  void put_back_sums(PageIndex first, std::span<uint64_t> sums) const;
  // Those with kept pages that are not zeros.
  const PageGroups& kept_groups() const { return kept_groups_; }
  // Adds the pages that changed before a later epoch was over.
  void add_changed(Epoch later, PageRuns& pages) const;
  bool has_kept(PageIndex page) const { return kept_.find(page) != nullptr; }
  bool report_damage(PageIndex page, Error& error) const;
  // Reads every kept page.
  bool verify(Error& error) const;

 private:
  struct Kept {
    SlotIndex slot;
    Epoch last;
    uint64_t sum;
  };

  bool read_newest(Error& error);
  bool lock(Epoch epoch, Error& error);
  bool check(Error& error);
  bool read_index(Error& error);

  Directory directory_;
  KeptFiles files_;
  Holder holder_{};
  bool is_locked_ = false;
  Epoch epoch_ = 0;
  uint64_t origin_ = 0;
  SnapshotFile snapshot_{};  // Without a name for any other hold.

  Epoch known_until_ = 0;  // The `kept_until` at which the index was last read.
  os::HashMap<Kept> kept_;
  PageGroups kept_groups_;
};

}  // namespace nv::store

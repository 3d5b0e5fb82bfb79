// Turning one thread's changes into records: building, numbering, logging and merging them.
//
// The log's lock orders everything. A record is built and summed without it, and is numbered, appended and
// merged with it, so the working copy always equals the log's replay.
#pragma once

#include "commit/key_protection.h"
#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/regions/dependence.h"
#include "store/log/change.h"

namespace nv::commit {

// Guarded by the log's lock.
NV_EXTERN Dependence dependence;
// Counts the changes to the working copy, so that an acquire can tell when there were none.
NV_EXTERN std::atomic<uint64_t> merges;
// Whether a record is half merged.
NV_EXTERN std::atomic<bool> merging;

// Holds the log's lock, with the shield down, and at its end tells the other threads what `dependence` has
// become.
class LogGuard {
 public:
  LogGuard() { open_protection_key(), redo_log().lock(); }
  ~LogGuard();
  LogGuard(const LogGuard&) = delete;
  LogGuard& operator=(const LogGuard&) = delete;
};

// Announces that a region has ended.
NV_EXTERN os::Event regions_ended;

class Publisher {
 public:
  // `open` is the page whose twin follows the change, or null. It must stay in place until the next flush.
  void add(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage* open);
  // The same, but the change joins the others only at add_late(), so that all such are merged together and
  // last.
  void put_off(const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage& open);
  void add_late();
  // For bytes within a page that is loaded, and not open.
  void write_through(Address address, std::span<const std::byte> bytes);
  void flush(Key key, Then then);
  // After a flush: leaves none of the bytes behind.
  void release_buffers() { changes_.release(), late_changes_.release(); }

  // Whether the thread's next release has something to do even with no page open.
  bool is_entangled() const { return region_open_ || may_depend_ || !changes_.empty(); }
  // Whether it has taken changes that no record has ended yet.
  bool has_unfinished_changes() const { return region_open_ || !changes_.empty(); }
  void depend_on(Key key);
  // With a turn: lets others depend on the thread's region, though it may have published nothing.
  void open_region();
  void note_dependence() { may_depend_ = true; }
  // Whether the thread has logged anything since this was last called.
  bool take_logged() { return std::exchange(logged_, false); }

  uint64_t merges_seen = 0;

 private:
  void prepare(PageIndex index, uint64_t lines, const store::ByteMasks& masks, OpenPage* open);
  void merge(const store::Change& change, OpenPage* open);
  void append(process::ThreadIndex thread, bool ends, store::Payload payload);

  os::Array<std::byte> changes_;
  os::Array<OpenPage*> owners_;
  os::Array<std::byte> late_changes_;
  os::Array<OpenPage*> late_owners_;
  os::Array<store::RegionId> regions_;
  bool region_open_ = false;  // Unless another thread has ended it.
  bool may_depend_ = false;
  bool logged_ = false;
};

NV_EXTERN Publisher publisher;

}  // namespace nv::commit

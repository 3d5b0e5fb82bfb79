// Logging regions as their threads release, together with what each depends on.
//
// The log's lock orders everything. A record is built and summed without it, and is numbered, appended and
// merged with it. Under a policy that takes snapshots instead, no region is ever open here.
#pragma once

#include "commit/key_protection.h"
#include "commit/regions/dependence.h"
#include "commit/state.h"
#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::commit {

constexpr Key key_of_thread(process::ThreadIndex thread) { return 1 + Key{thread}; }
inline Key own_key() { return key_of_thread(self.index); }

struct OpenRegions {
  Dependence dependence;  // Guarded by the log's lock.
  os::Event ended;

  void forget();
};
NV_EXTERN OpenRegions open_regions;
inline constexpr Dependence& dependence = open_regions.dependence;

// Holds the log's lock with the protection keys open, and at its end tells the other threads what
// `dependence` has become.
class LogGuard : os::Pinned {
 public:
  LogGuard() {
    open_protection_key();
    redo_log().lock();
  }
  // For a caller that has opened the keys, and has the lock.
  struct Adopted {};
  explicit LogGuard(Adopted /*unused*/) {}
  ~LogGuard();
};

// One thread's side of that.
class RegionLog {
 public:
  // Appends the changes if there is anything to say, and calls merge() under the same lock.
  template <class Merge>
  void append(std::span<const std::byte> changes, Key key, Then then, Merge merge);
  // The same without merging, for a caller that has the log's lock. Returns whether a region has ended.
  bool append_with_lock(store::Payload changes, Key key, Then then);
  // With the log's lock, for the region in any slot.
  void append_record(Dependence::Slot slot, bool ends, store::Payload payload);
  // With a lane's lock, after a record of this size there, or none. No region is open then.
  void note_lane_commit(const store::Lane& lane, size_t size);
  // Makes the thread depend on what the key carries, and refreshes nothing.
  void depend_on(Key key);
  void note_dependence() { may_depend_ = true; }
  // What the thread depended on may have ended.
  void review_dependence() { may_depend_ = may_depend_ && dependence.may_carry(own_key()); }
  // With the log's lock: lets others depend on the thread's region, though it may have published nothing.
  void open_region();

  bool is_region_open() const { return region_open_; }
  bool is_entangled() const { return region_open_ || may_depend_; }
  // Whether the thread has logged anything since this was last called.
  bool take_logged() { return std::exchange(logged_, false); }
  // After a release, without the log's lock: waits if the log is far too long, and maps its next pages. Its
  // tail is a line that all threads write, so a thread looks only when it has logged enough.
  void look_ahead() {
    if (bytes_since_look_ >= std::min(kBytesBetweenLooks, log_limit / 64)) take_look();
  }
  // Another thread has logged this one's writes.
  void note_logged() { logged_ = true; }

  bool wants_settled = false;  // See notify_when_settled().

 private:
  static constexpr size_t kBytesBetweenLooks = 32 * kKiB;

  void take_look();

  os::Array<store::RegionId> regions_;
  size_t bytes_since_look_ = 0;
  Address mapped_end_ = 0;
  store::Lsn lane_begin_;
  ByteRange new_lane_;        // Until the next look.
  bool region_open_ = false;  // Unless another thread has ended it.
  bool may_depend_ = false;
  bool logged_ = false;
};
NV_EXTERN RegionLog region_log;

// As store::encode_write(), for one word at that offset of the page.
inline const store::Change& encode_word(std::byte* output, store::PageIndex index, size_t offset,
                                        uint64_t word) {
  const size_t line = offset / store::kLineSize;
  store::Page page{};
  page[offset / sizeof word] = word;
  store::ByteMasks masks;
  masks[line] = uint64_t{0xff} << offset % store::kLineSize;
  return store::encode_write(output, index, page, uint64_t{1} << line, masks);
}
// Appends a change that counts whatever becomes of any region. Needs the log's lock.
void append_alone(const store::Change& change);
// Gives up on hastening a chain of regions that has not come to an end.
void stop_hastening();

template <class Merge>
void RegionLog::append(std::span<const std::byte> changes, Key key, Then then, Merge merge) {
  const Key own = own_key();
  const bool ends = then == Then::kEnds && region_open_;
  if (changes.empty() && !ends && (key == kNoKey || !dependence.may_carry(own))) {
    return review_dependence();
  }
  const uint64_t checksum = store::checksum(changes);
  if (!changes.empty() || ends) emulate_latency(sizeof(store::Record) + changes.size());
  {
    const LogGuard guard;
    append_with_lock({changes, checksum}, key, then);
    merge();
  }
  if (ends) open_regions.ended.notify();
}

}  // namespace nv::commit

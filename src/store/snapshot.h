// Reading a store as recovery would leave it, without changing it or taking the writer's lock.
//
// One that is opened asks the writer to put off truncating, but cannot make it. So what was read is
// consistent only if is_current() holds afterwards. One that is held stays as it is for as long as it lives.
#pragma once

#include <optional>

#include "store/holds/hold.h"
#include "store/log/log_reader.h"
#include "store/log/overlay.h"
#include "store/log/truncation.h"

namespace nv::store {

enum class Damage : uint8_t {
  kSuperblock,  // The image is taken as it is, without the log.
  kPending,     // The same.
  kLog,         // It is taken up to the damage.
  kImageFile,   // What is missing reads as zeros.
};

// Lets a snapshot make do with what is left of a store.
class Salvager {
 public:
  // A new snapshot is being taken.
  virtual void restart() = 0;
  virtual void found(Damage damage, const Error& error) = 0;

 protected:
  ~Salvager() = default;
};

// Callers take turns, even to read.
class Snapshot {
 public:
  // Call one of these, once. With `locked`, the caller holds the writer's lock.
  bool open(const char* path, Error& error, Salvager* salvager = nullptr, bool locked = false);
  // Holds the newest state or a named one, and fails with ENOENT if there is no such name. A named one has
  // the superblock of its own time. Should the hold be lost, as on a full disk, read() fails with ESTALE.
  bool hold(const char* path, const HoldOptions& options, Error& error);
  bool is_current() const;

  // This group is for one that is held, and is defined in holds/held_snapshot.cpp.
  const Hold& held() const { return *hold_; }
  bool check_hold(Error& error) const { return !hold_ || hold_->look(error); }
  // Takes in the log's new records, and adds the pages that they change. Returns false if only a new snapshot
  // can have the newest state.
  bool advance(PageRuns& changed);
  // Adds the pages in which the two may differ.
  void add_differences(const Snapshot& other, PageRuns& pages) const;
  // What it has beyond the image, as few Changes.
  void append_changes(os::Array<std::byte>& changes) const;

  const Directory& directory() const { return directory_; }
  bool in_use() const { return in_use_; }
  bool crashed() const { return !in_use_ && directory_.superblock().running != 0; }
  Owner last_owner() const { return directory_.superblock().usage.last_owner(); }
  size_t log_size() const { return log_size_; }
  bool has_open_lanes() const { return reader_ && reader_->has_open_lanes(); }
  const AreaSizes& area_sizes() const { return area_sizes_; }
  // What the writer last said, if there is one.
  std::optional<Status> status() const;

  // The first address in the range, which lies in one area, at which a page may be other than zeros.
  Address next_data(ByteRange range) const;
  // Reads pages of one area, and gives their checksums. A damaged page is an error, and is the first one for
  // which `intact` is false; the pages are all filled anyway, with zeros where they cannot be read.
  bool read(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, std::span<bool> intact,
            Error& error) const;
  // The checksums of pages, without reading them. Returns false if only reading them can tell.
  bool peek_sums(PageIndex first, std::span<uint64_t> sums) const;

 private:
  bool find_superblock(Error& error);
  bool read_log(Error& error);
  bool tolerate(Damage damage, const Error& error);
  bool check_image(Error& error);
  void foresee_truncation();
  void lay_over(Overlay& overlay, const Change& change);
  void take_in(RecordSpan records, PageRuns* changed);
  bool hold_newest(Error& error);
  bool hold_named(const char* wanted, Error& error);
  bool read_beside_hold(bool needs_log, Error& error);
  bool has_missed_records();
  bool report_damage(PageIndex page, Error& error) const;
  bool read_stored(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, Error& error) const;

  Salvager* salvager_ = nullptr;
  Directory directory_;
  Image image_;
  std::optional<LogReader> reader_;
  Records records_;
  std::optional<Truncation> under_way_;
  // The records that count: those before the first pending one, and the others.
  std::array<Overlay, 2> overlays_;
  Records unsettled_;  // From the first pending one on.
  PageGroups touched_;
  PageGroups written_;
  mutable std::optional<Hold> hold_;
  Lsn end_;
  Arena copies_;  // Of records that came later, or of a named one's changes.
  bool is_named_ = false;
  bool in_use_ = false;
  bool seems_damaged_ = false;
  size_t log_size_ = 0;
  AreaSizes area_sizes_{};
  AreaSizes stored_sizes_{};  // Of the image, once any truncation that is under way has ended.
};

}  // namespace nv::store

// Reading a store as recovery would leave it, without changing it or taking the writer's lock.
//
// A snapshot asks the writer to put off truncating, but cannot make it. So what was read is consistent only
// if is_current() holds afterwards.
#pragma once

#include <optional>

#include "store/log/log_reader.h"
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

class Snapshot {
 public:
  // Call once. With `locked`, the caller holds the writer's lock.
  bool open(const char* path, Error& error, Salvager* salvager = nullptr, bool locked = false);
  bool is_current() const;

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

  Salvager* salvager_ = nullptr;
  Directory directory_;
  Image image_;
  std::optional<LogReader> reader_;
  Records records_;
  std::optional<Truncation> under_way_;
  std::optional<Replay> replay_;
  PageGroups touched_;
  PageGroups written_;
  bool in_use_ = false;
  bool seems_damaged_ = false;
  size_t log_size_ = 0;
  AreaSizes area_sizes_{};
};

}  // namespace nv::store

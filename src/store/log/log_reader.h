// Finding the valid records of a log.
#pragma once

#include "store/directory.h"

namespace nv::store {

using Records = os::ScopedArray<const Record*>;

// The records point into this object, which must outlive them.
class LogReader : os::Pinned {
 public:
  explicit LogReader(const Directory& directory) : directory_(directory) {}
  ~LogReader();

  // A copy is for readers beside a writer, which may shorten the file under a mapping. What cannot be read
  // counts as zeros, and is an error. A writer knows how much of the file is more than reserved.
  bool open(const os::File& log, bool copy, Error& error, size_t used_size = kMaxLogSize);

  // From now on, a record that this log lacks is taken from the other mirror's.
  void lean_on(const LogReader& spare) { spare_ = &spare; }

  // These append to `records`, and the pending ones come first.
  bool read_pending(Records& records, Error& error);
  // Those from the head up to `end`, all of which must be there.
  bool read_until(Lsn end, Records& records, Error& error);
  // Those up to the first gap. A gap in what was durable is damage, and so is a file that has lost its end.
  bool read_all(Records& records, Error& error);

  // Where reading stopped.
  Lsn end() const { return end_; }
  // The file of pending records, if it has been read and is sound.
  std::span<const std::byte> pending() const {
    return {pending_.begin(), has_pending_ ? pending_.size() : 0};
  }

  // Writes again what was read and is not known to be durable. A failed sync can leave it in the page cache
  // alone, where no later sync would look.
  bool rewrite_tail(const os::File& log, Error& error) const;
  // After leaning on a spare: writes to the file of `target`, which is either of the two, the records that it
  // lacks, and counts the durable ones. With `tail`, it also does what rewrite_tail() does.
  long write_lacking(const LogReader& target, const os::File& log, bool tail, size_t& lacking) const;

 private:
  struct LogSegment {
    uint64_t number;
    size_t offset;
  };

  long load(const os::File& log, ByteRange range);
  long read_slot(const os::File& log, size_t slot);
  const Record* valid_record(size_t offset) const;
  const Record* next_valid_record(size_t offset) const;
  template <class Test>
  const Record* find_in_slot(size_t offset, Test passes) const;
  const LogSegment* find_segment(uint64_t number) const;
  const Record* record_at(Lsn position) const;
  size_t offset_of(const Record& record) const;
  const Record* record_following(Lsn end) const;
  void walk(Lsn limit, Records& records);
  bool was_durable(Lsn gap) const;
  bool report_gap(Error& error) const;

  const Directory& directory_;
  std::span<std::byte> file_;
  bool mapped_ = false;
  bool found_blank_slot_ = false;
  os::ScopedArray<LogSegment> segments_;
  os::ScopedArray<std::byte> pending_;
  bool has_pending_ = false;
  const LogReader* spare_ = nullptr;
  Records walked_;  // With a spare: all that the log needs, of every kind.
  Lsn end_;
  // The most that the records which were read know to have been durable.
  Lsn known_durable_;
  uint64_t known_size_ = 0;
};

}  // namespace nv::store

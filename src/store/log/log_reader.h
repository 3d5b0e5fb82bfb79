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

  // For a copy of a log that is being written. Lanes that are open were copied at different times, so only
  // their records up to the horizon are taken. That must be the latest_time() of an earlier copy.
  void read_beside_writer(const os::File& log, uint64_t horizon) {
    live_log_ = &log;
    horizon_ = horizon;
  }
  bool has_open_lanes() const { return has_open_lanes_; }
  uint64_t latest_time() const { return latest_time_; }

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
  struct FoundLane {
    const Record* header;
    Lsn known_end;  // Of its records, if a later record tells.
    size_t next;    // These two are indices of `timed_`.
    size_t end;
  };
  struct TimedRecord {
    uint64_t time;
    const Record* record;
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

  // lane_reader.cpp
  bool add_lane(const Record& header);
  void note_lane_end(Lsn end);
  const Record* record_in_lane(const Record& header, Lsn position) const;
  Lsn take_from_lane(const Record& header, Lsn position);
  bool was_written(const FoundLane& lane, Lsn gap) const;
  // Returns where it is damaged.
  std::optional<Lsn> read_lane(FoundLane& lane);
  void merge_lanes(uint64_t horizon, Records& records);
  // These return false for damage, and take only what came before that.
  bool read_lanes(uint64_t horizon, Records& records);
  bool read_ended_lanes(const Record& following, Records& records);
  void read_open_lanes(bool is_cut_short, Records& records);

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

  os::ScopedArray<FoundLane> lanes_;  // Of the run that is being read.
  os::ScopedArray<TimedRecord> timed_;
  const os::File* live_log_ = nullptr;
  uint64_t horizon_ = UINT64_MAX;
  uint64_t latest_time_ = 0;
  bool has_open_lanes_ = false;
  bool has_damaged_lane_ = false;
};

}  // namespace nv::store

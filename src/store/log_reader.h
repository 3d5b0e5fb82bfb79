// Finding the valid records of a log.
#pragma once

#include "store/directory.h"

namespace nv::store {

using Records = os::ScopedArray<const Record*>;

// The records point into this object, which must outlive them.
class LogReader {
 public:
  explicit LogReader(const Directory& directory) : directory_(directory) {}
  ~LogReader();
  LogReader(const LogReader&) = delete;
  LogReader& operator=(const LogReader&) = delete;

  // A copy is for readers beside a writer, which may shorten the file under a mapping.
  bool open(const os::File& log, bool copy, Error& error);

  // The held records, then those from the head up to `end`, all of which must be there.
  bool read_until(Lsn end, Records& records, Error& error);
  // The same, up to the first gap, which is returned in `end`. A gap in what was durable is damage.
  bool read_all(Lsn& end, Records& records, Error& error);

 private:
  struct Segment {
    uint64_t number;
    size_t offset;
  };

  const Record* valid_record(size_t offset) const;
  const Record* record_at(Lsn position) const;
  const Record* record_following(Lsn end) const;
  void find_segments();
  bool read_held(Records& records, Error& error);
  Lsn walk(Lsn limit, Records& records) const;
  bool was_durable(Lsn gap) const;

  const Directory& directory_;
  std::span<std::byte> file_;
  os::ScopedArray<Segment> segments_;
  os::ScopedArray<std::byte> held_;
};

}  // namespace nv::store

// Following a log that is being written, at a cost that follows what is new. It does not look for damage.
#pragma once

#include "store/log/log_reader.h"
#include "store/log/overlay.h"

namespace nv::store {

// Where the last slot that has been begun ends. The rest is only reserved.
size_t used_size_of(const os::File& log);

class LogTail {
 public:
  LogTail(const os::File& log, uint64_t generation) : log_(log), generation_(generation) {}

  // Appends the records from `end` on, and moves that past them. They are copied into `copies`. Returns false
  // if it takes a LogReader to go on, as at a lane.
  bool read(Lsn& end, Arena& copies, Records& records);

 private:
  bool enter_segment(Lsn position);
  bool load_until(size_t end);
  const Record* record_at(Lsn position);
  const Record* record_following(Lsn end);

  const os::File& log_;
  uint64_t generation_;
  os::ScopedArray<std::byte> buffer_{kLogSegmentSize};
  std::optional<uint64_t> segment_;  // That the buffer has a part of.
  size_t slot_ = 0;                  // Its offset in the file.
  ByteRange loaded_;
  bool has_failed_ = false;
};

// log_reader.cpp: the record at the start of these bytes, if it is whole.
const Record* whole_record(std::span<const std::byte> bytes, uint64_t generation);

}  // namespace nv::store

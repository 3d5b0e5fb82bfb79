// Reading the logs of a store's mirrors as one. A record lies at the same place in each, and counts if either
// has it.
#pragma once

#include "store/log/log_reader.h"
#include "store/log/log_writer.h"

namespace nv::store {

// The records point into this object. Call one of its functions, once.
class MirroredLog {
 public:
  MirroredLog(Mirrors& mirrors, const LogWriter& writer) : mirrors_(mirrors), writer_(writer) {}

  // The pending records, and the log's up to `end`. Mends the mirrors only if the first does not have them
  // all.
  bool read_until(Lsn end, Error& error);
  // Gives all of those to each mirror that takes the log, durably.
  bool mend_until(Lsn end, Error& error);
  // The same up to the first gap. After a kill, what the log holds may be in the page cache only.
  bool settle_end(Error& error);

  std::span<const Record* const> records() const { return {records_.begin(), records_.size()}; }
  Lsn end() const { return end_; }

 private:
  bool open(Mirror& mirror, Error& error);
  bool merge(std::optional<Lsn> end, Error& error);
  bool mend(Mirror& mirror, const LogReader& merged, bool finds_end, Error& error);

  Mirrors& mirrors_;
  const LogWriter& writer_;
  std::array<std::optional<LogReader>, 2> readers_;
  Records records_;
  Lsn end_;
};

// Writes a file of pending records, durably.
bool write_pending(const Directory& directory, FileId id, std::span<const std::byte> records, Error& error);

}  // namespace nv::store

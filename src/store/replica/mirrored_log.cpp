#include "store/replica/mirrored_log.h"

namespace nv::store {

bool write_pending(const Directory& directory, FileId id, std::span<const std::byte> records, Error& error) {
  os::File file;
  return directory.open_file(id, false, file, error) && directory.check(file.resize(0), "write", id, error) &&
         directory.check(file.write_at(records.data(), records.size(), 0), "write", id, error) &&
         directory.check(file.sync(), "sync", id, error) && directory.sync(error);
}

// With a replica it takes a copy, which cannot be damaged once it has been verified.
bool MirroredLog::open(Mirror& mirror, Error& error) {
  return readers_[mirrors_.index_of(mirror)]
      .emplace(mirror.directory)
      .open(mirror.log, mirrors_.has_replica(), error, writer_.used_size());
}

bool MirroredLog::read_until(Lsn end, Error& error) {
  Mirror& lead = mirrors_.lead();
  std::optional<LogReader>& reader = readers_[mirrors_.index_of(lead)];
  return (open(lead, error) && reader->read_pending(records_, error) &&
          reader->read_until(end, records_, error)) ||
         (mirrors_.has_replica() && merge(end, error));
}

bool MirroredLog::mend_until(Lsn end, Error& error) { return merge(end, error); }

// A mirror that is out may have the start of the log, and must not make that pass for the whole.
bool MirroredLog::settle_end(Error& error) {
  if (mirrors_.both_in_step()) return merge(std::nullopt, error);
  Mirror& lead = mirrors_.lead();
  std::optional<LogReader>& reader = readers_[mirrors_.index_of(lead)];
  if (!open(lead, error) || !reader->read_pending(records_, error) || !reader->read_all(records_, error))
    return false;
  end_ = reader->end();
  return reader->rewrite_tail(lead.log, error) &&
         lead.directory.check(lead.log.sync(), "sync", FileId::kLog, error);
}

bool MirroredLog::merge(std::optional<Lsn> end, Error& error) {
  records_.clear();
  Mirror& lead = mirrors_.lead();
  Mirror& other = mirrors_.other(lead);
  // What neither can read might be the log's end.
  const bool lead_is_readable = open(lead, error);
  if (!open(other, error) && !lead_is_readable && !end) return false;
  LogReader& reader = *readers_[mirrors_.index_of(lead)];
  LogReader& spare = *readers_[mirrors_.index_of(other)];
  reader.lean_on(spare);
  Records unused;
  const bool has_pending = reader.read_pending(records_, error);
  const bool is_whole = (spare.read_pending(has_pending ? unused : records_, error) || has_pending) &&
                        (end ? reader.read_until(*end, records_, error) : reader.read_all(records_, error));
  end_ = reader.end();
  // What comes before a gap is still worth having, for a repair that keeps it.
  Error later;
  const bool mended = mirrors_.each(Role::kJoining, is_whole ? error : later, [&](Mirror& mirror) {
    return mend(mirror, reader, is_whole && !end, is_whole ? error : later);
  });
  if (!is_whole) error.message.add(", on both sides");
  return is_whole && mended;
}

bool MirroredLog::mend(Mirror& mirror, const LogReader& merged, bool finds_end, Error& error) {
  const LogReader& own = *readers_[mirrors_.index_of(mirror)];
  const LogReader& other = *readers_[1 - mirrors_.index_of(mirror)];
  const auto note = [&](FileId file, size_t count) {
    if (mirror.is_in_step()) mirrors_.note_repair(mirror, file, count);
  };
  if (own.pending().size() < other.pending().size()) {
    const FileId id = kPendingFiles[mirrors_.superblock().pending_file];
    if (!write_pending(mirror.directory, id, other.pending(), error)) return false;
    note(id, 1);
  }
  size_t lacking = 0;
  const long result = merged.write_lacking(own, mirror.log, finds_end, lacking);
  note(FileId::kLog, lacking);
  return mirror.directory.check(result, "write", FileId::kLog, error) &&
         ((lacking == 0 && !finds_end) ||
          mirror.directory.check(mirror.log.sync(), "sync", FileId::kLog, error));
}

}  // namespace nv::store

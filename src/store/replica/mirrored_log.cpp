#include "store/replica/mirrored_log.h"

namespace nv::store {

bool write_held(const Directory& directory, FileId id, std::span<const std::byte> records, Error& error) {
  os::File file;
  return directory.open_file(id, false, file, error) && directory.check(file.resize(0), "write", id, error) &&
         directory.check(file.write_at(records.data(), records.size(), 0), "write", id, error) &&
         directory.check(file.sync(), "sync", id, error) && directory.sync(error);
}

// With a replica it takes a copy, which cannot be damaged once it has been verified.
bool MirroredLog::open(Side& side, Error& error) {
  return readers_[sides_.index_of(side)]
      .emplace(side.directory)
      .open(side.log, sides_.has_replica(), error, writer_.used_size());
}

bool MirroredLog::read_until(Lsn end, Error& error) {
  Side& lead = sides_.lead();
  std::optional<LogReader>& reader = readers_[sides_.index_of(lead)];
  return (open(lead, error) && reader->read_held(records_, error) &&
          reader->read_until(end, records_, error)) ||
         (sides_.has_replica() && merge(end, error));
}

bool MirroredLog::mend_until(Lsn end, Error& error) { return merge(end, error); }

// A side that is out may have the start of the log, and must not make that pass for the whole.
bool MirroredLog::settle_end(Error& error) {
  if (sides_.both_in_step()) return merge(std::nullopt, error);
  Side& lead = sides_.lead();
  std::optional<LogReader>& reader = readers_[sides_.index_of(lead)];
  if (!open(lead, error) || !reader->read_held(records_, error) || !reader->read_all(records_, error))
    return false;
  end_ = reader->end();
  return reader->rewrite_tail(lead.log, error) &&
         lead.directory.check(lead.log.sync(), "sync", FileId::kLog, error);
}

bool MirroredLog::merge(std::optional<Lsn> end, Error& error) {
  records_.clear();
  Side& lead = sides_.lead();
  Side& other = sides_.other(lead);
  // What neither can read might be the log's end.
  const bool lead_is_readable = open(lead, error);
  if (!open(other, error) && !lead_is_readable && !end) return false;
  LogReader& reader = *readers_[sides_.index_of(lead)];
  LogReader& spare = *readers_[sides_.index_of(other)];
  reader.lean_on(spare);
  Records unused;
  const bool has_held = reader.read_held(records_, error);
  const bool is_whole = (spare.read_held(has_held ? unused : records_, error) || has_held) &&
                        (end ? reader.read_until(*end, records_, error) : reader.read_all(records_, error));
  end_ = reader.end();
  // What comes before a gap is still worth having, for a repair that keeps it.
  Error later;
  const bool mended = sides_.each(Role::kJoining, is_whole ? error : later, [&](Side& side) {
    return mend(side, reader, is_whole && !end, is_whole ? error : later);
  });
  if (!is_whole) error.message.add(", on both sides");
  return is_whole && mended;
}

bool MirroredLog::mend(Side& side, const LogReader& merged, bool finds_end, Error& error) {
  const LogReader& own = *readers_[sides_.index_of(side)];
  const LogReader& other = *readers_[1 - sides_.index_of(side)];
  const auto note = [&](FileId file, size_t count) {
    if (side.is_in_step()) sides_.note_repair(side, file, count);
  };
  if (own.held().size() < other.held().size()) {
    const FileId id = kHeldFiles[sides_.superblock().held_file];
    if (!write_held(side.directory, id, other.held(), error)) return false;
    note(id, 1);
  }
  size_t lacking = 0;
  const long result = merged.write_lacking(own, side.log, finds_end, lacking);
  note(FileId::kLog, lacking);
  return side.directory.check(result, "write", FileId::kLog, error) &&
         ((lacking == 0 && !finds_end) || side.directory.check(side.log.sync(), "sync", FileId::kLog, error));
}

}  // namespace nv::store

#include "store/replica/scrubber.h"

#include "store/holds/holders.h"
#include "store/replica/mirrored_holds.h"
#include "store/replica/mirrored_log.h"

namespace nv::store {
namespace {

constexpr Duration kLookPeriod = 100ms;
// Scrubbing takes about one part in this many of the time.
constexpr int kScrubBudget = 100;
constexpr Duration kShortestRest = 500ms;
constexpr size_t kScrubbedAtOnce = 1024;
constexpr size_t kCopiedAtOnce = 4096;
constexpr Duration kLongestRebuildDelay = 1h;

// Copies what lies beyond the end of `to`, durably. What cannot be read must not become zeros, which would
// pass for sound.
long copy_tail(const os::File& from, const os::File& to) {
  const long begin = to.size();
  const long end = from.size();
  if (os::failed(begin) || end <= begin) return std::min(begin, 0L);
  const os::ScopedArray<std::byte> buffer(kMiB);
  for (ByteRange data{0, static_cast<size_t>(begin)};
       !(data = from.next_data({data.end, static_cast<size_t>(end)})).empty();) {
    data.end = std::min(data.end, data.begin + buffer.size());
    if (from.read_padded(buffer.begin(), data.size(), data.begin) != 0) {
      data.end = std::min(data.end, align_up(data.begin + 1, kPageSize));
      if (from.read_padded(buffer.begin(), data.size(), data.begin) != 0)
        std::fill_n(buffer.begin(), data.size(), std::byte{0xfe});
    }
    if (const long result = to.write_at(buffer.begin(), data.size(), data.begin); result != 0) return result;
  }
  const long result = to.size() < end ? to.resize(end) : 0;
  return result != 0 ? result : to.sync();
}

// Checksums come first, so that pages which an interruption leaves out are known to be missing.
template <class Visit>
bool for_each_part(Visit visit) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!visit(area, true, kAreas[area].sums_file) || !visit(area, false, kAreas[area].file)) return false;
  }
  return true;
}

// A store that has not been upgraded may have none.
template <class Visit>
bool for_each_kept_file(const Mirror& mirror, Visit visit) {
  const bool is_upgraded = mirror.directory.superblock().keeping.epoch != 0;
  return (!is_upgraded && !mirror.kept.index().is_open()) ||
         (visit(FileId::kKept, mirror.kept.pages()) && visit(FileId::kKeptIndex, mirror.kept.index()));
}

uint64_t disk_usage(const Mirror& mirror) {
  return mirror.image.disk_usage() + mirror.log.disk_usage() + mirror.kept.pages().disk_usage() +
         mirror.bulk.disk_usage();
}

bool sync_kept(const Mirror& mirror, Error& error) {
  return mirror.kept.index().size() <= 0 || (mirror.kept.sync_pages(error) && mirror.kept.sync_index(error));
}

}  // namespace

// The descriptor still leads to what the file held.
bool Scrubber::relink(Mirror& mirror, FileId id, const os::File& file, Error& error) {
  const Directory& directory = mirror.directory;
  if (directory.still_has(id, file)) return true;
  if (!may_open_) return directory.missing(id, error);
  os::File copy;
  if (id == FileId::kLog) mirror.unmapped = true;
  if (mirror.is_in_step()) mirrors_.note_repair(mirror, id);
  return directory.open_file(id, false, copy, error) && directory.check(copy.resize(0), "write", id, error) &&
         directory.check(copy_tail(file, copy), "write", id, error) && directory.sync(error) &&
         directory.check(file.redirect_to(copy), "open", id, error);
}

bool Scrubber::restore_log(Mirror& mirror, Error& error) {
  const auto is_short = [&] { return mirror.log.size() < static_cast<long>(log_.file_size()); };
  if (mirror.directory.still_has(FileId::kLog, mirror.log) && !is_short()) return true;
  next_pass_ = {};
  const LogWriter::Pause pause(log_);
  return relink(mirror, FileId::kLog, mirror.log, error) &&
         (!is_short() ||
          mirror.directory.check(mirror.log.allocate({0, log_.file_size()}), "write", FileId::kLog, error));
}

bool Scrubber::restore_mirror(Mirror& mirror, Error& error) {
  const Mirror& other = mirrors_.other(mirror);
  const auto restore_part = [&](size_t area, bool sums, FileId id) {
    const os::File& file = mirror.image.file(area, sums);
    if (!relink(mirror, id, file, error)) return false;
    const os::File& theirs = other.image.file(area, sums);
    if (mirror.image.check_size(area, sums, error) || !other.is_in_step() || theirs.size() <= file.size())
      return true;
    mirrors_.note_repair(mirror, id);
    return mirror.directory.check(copy_tail(theirs, file), "write", id, error);
  };
  const auto restore_kept = [&](FileId id, const os::File& file) { return relink(mirror, id, file, error); };
  return for_each_part(restore_part) && for_each_kept_file(mirror, restore_kept) &&
         (!mirror.bulk.is_open() || relink(mirror, FileId::kBulk, mirror.bulk, error)) &&
         restore_log(mirror, error);
}

bool Scrubber::restore_files(Error& error) {
  const auto restore_directory = [&](Mirror& mirror) {
    if (may_open_) return mirror.directory.make_again(error);
    return mirror.directory.has_file(FileId::kSuperblock) ||
           mirror.directory.missing(FileId::kSuperblock, error);
  };
  return mirrors_.each(Role::kInStep, error, restore_directory) && mirrors_.mend_superblocks(error) &&
         mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) { return restore_mirror(mirror, error); });
}

// Until the log is started, it is recovery that mends it.
bool Scrubber::mend_logs(Lsn end, Error& error) {
  return log_.file_size() == 0 || MirroredLog(mirrors_, log_).mend_until(end, error);
}

// The lead may have gone on without keeping their pages.
bool Scrubber::give_up_readers_of(const Mirror& mirror, Error& error) {
  Holders readers;
  if (readers.add_locks(mirror.kept, error) && readers.all().empty()) return true;
  Superblock next = mirrors_.superblock();
  next.keeping.oldest_reader = next.keeping.epoch;
  return mirrors_.write_superblock(next, error);
}

// Whatever the mirror holds goes, since after a failed sync its files may read as sound and not be. The lead
// has just been found whole.
bool Scrubber::start_filling(Mirror& mirror, Error& error) {
  Directory& directory = mirror.directory;
  if (!may_open_ && !directory.has_file(FileId::kSuperblock))
    return directory.missing(FileId::kSuperblock, error);
  // An older copy is better than part of a new one.
  if (const uint64_t needed = disk_usage(mirrors_.other(mirror)), own = disk_usage(mirror);
      needed > own && needed - own > directory.free_space())
    return error.set(ENOSPC, directory.path(), " has no room for a copy of ", needed, " bytes");
  const auto empty = [&](FileId id, const os::File& file) {
    if (!file.is_open()) return error.set(EIO, directory.path(), "/", name_of(id), " could not be opened");
    return directory.check(file.resize(0), "write", id, error) && relink(mirror, id, file, error);
  };
  if ((may_open_ && !directory.make_again(error)) || !directory.mark_partial(error) ||
      !remove_snapshot_files(directory, error) || !for_each_kept_file(mirror, empty) ||
      !give_up_readers_of(mirror, error) || (mirror.bulk.is_open() && !empty(FileId::kBulk, mirror.bulk)) ||
      !empty(FileId::kLog, mirror.log) || !for_each_part([&](size_t area, bool sums, FileId id) {
        return empty(id, mirror.image.file(area, sums));
      }))
    return false;
  for (const FileId pending : kPendingFiles) directory.remove_file(pending);
  mirror.role = Role::kFilling;
  return true;
}

bool Scrubber::join(Mirror& mirror, Error& error) {
  const Directory& directory = mirror.directory;
  mirror.image.mark_unsynced();
  if (!mirror.image.fit(mirrors_.superblock().area_sizes, true, error) || !mirror.image.sync(error) ||
      !sync_kept(mirror, error))
    return false;
  // The bulk is written between two calls of tend(), and only to mirrors that are in step.
  if (mirror.bulk.is_open() &&
      !directory.check(copy_tail(mirrors_.other(mirror).bulk, mirror.bulk), "write", FileId::kBulk, error))
    return false;
  Lsn end;
  {
    const LogWriter::Pause pause(log_);
    end = log_.tail();
    if (log_.file_size() != 0 &&
        !directory.check(mirror.log.allocate({0, log_.file_size()}), "write", FileId::kLog, error))
      return false;
    if (Role filling = Role::kFilling; !mirror.role.compare_exchange_strong(filling, Role::kJoining))
      return true;
  }
  if (!mend_logs(end, error) || !directory.check(mirror.log.sync(), "sync", FileId::kLog, error) ||
      !directory.sync(error) || !directory.sync_parent(error))
    return false;
  const bool was_paired = mirrors_.superblock().lineage.stamp != 0;
  if (!mirrors_.admit(mirror, error)) return false;
  if (mirror.is_in_step() && was_paired) mirrors_.note_rebuilt(mirror);
  return true;
}

// A mirror is rebuilt in two passes. The first makes sure of the lead, while there is still something to mend
// it from, and the second copies.
bool Scrubber::end_pass(Error& error) {
  cursor_ = kBase;
  slot_cursor_ = 0;
  Mirror& other = mirrors_.other(mirrors_.lead());
  if (other.role == Role::kFilling || (other.is_in_step() && may_open_)) scrub_snapshot_files(mirrors_);
  const bool is_whole = !std::exchange(found_loss_, false) && mend_logs(log_.durable(), error);
  if (other.is_in_step()) return is_whole;
  if (Error failure = error; other.role == Role::kFilling) {
    if (!is_whole || !join(other, failure)) mirrors_.leave_behind(other, failure);
  } else if (os::now() >= next_rebuild_) {
    next_rebuild_ = os::now() + rebuild_delay_;
    rebuild_delay_ = std::min(2 * rebuild_delay_, kLongestRebuildDelay);
    if (is_whole && !start_filling(other, failure))
      os::warn(failure.message, "; going on with ", mirrors_.lead().directory.path(), " alone");
  }
  return is_whole;
}

// Returns false at the end of a pass that found something lost. `error` keeps the first such thing.
bool Scrubber::advance(size_t pages, Error& error) {
  for (size_t area = area_of(cursor_); area < kAreaCount; ++area) {
    const ByteRange stored =
        ByteRange::sized(kAreas[area].range.begin, mirrors_.superblock().area_sizes[area]);
    for (cursor_ = std::max(cursor_, stored.begin);
         cursor_ < stored.end && (cursor_ = image_.next_data({cursor_, stored.end})) < stored.end;) {
      if (pages == 0) return true;
      const size_t count =
          std::min({pages, MirroredImage::kMostScrubbed, (stored.end - cursor_) / kPageSize});
      if (Error own; !image_.scrub(page_of(cursor_), count, own) && !std::exchange(found_loss_, true))
        error = own;
      cursor_ += count * kPageSize;
      pages -= count;
    }
  }
  while (slot_cursor_ < mirrors_.superblock().keeping.slots) {
    if (pages == 0) return true;
    const size_t count = std::min<size_t>(
        {pages, KeptFiles::kEntriesAtOnce, mirrors_.superblock().keeping.slots - slot_cursor_});
    scrub_slots(mirrors_, slot_cursor_, slot_cursor_ + count);
    slot_cursor_ += count;
    pages -= count;
  }
  return end_pass(error);
}

bool Scrubber::scrub(Error& error) {
  const bool is_whole = advance(SIZE_MAX, error) &&
                        (mirrors_.other(mirrors_.lead()).role != Role::kFilling || advance(SIZE_MAX, error));
  Error unsynced;
  for (Mirror& mirror : mirrors_.all()) mirror.image.mark_unsynced();
  Error& failure = is_whole ? error : unsynced;
  return image_.sync(failure) && mirrors_.each(Role::kInStep, failure, [&](const Mirror& mirror) {
    return sync_kept(mirror, failure);
  }) && is_whole;
}

bool Scrubber::tend() {
  const Duration start = os::now();
  const Mirror& other = mirrors_.other(mirrors_.lead());
  const bool hurries = other.role == Role::kFilling || (other.role == Role::kOut && start >= next_rebuild_);
  if (!hurries && start < next_look_) return false;
  Error error;
  if (start >= next_look_) {
    next_look_ = start + kLookPeriod;
    if (!restore_files(error)) return os::warn(error.message), log_.fail(-error.code), false;
  }
  if (hurries || start >= next_pass_) {
    const bool had_loss = found_loss_;
    const bool is_whole = advance(hurries ? kCopiedAtOnce : kScrubbedAtOnce, error) && !found_loss_;
    if (!is_whole && !had_loss && !std::exchange(reported_loss_, true))
      os::warn(error.message, "; see nvthreads check");
    pass_cost_ += os::now() - start;
    if (cursor_ == kBase)
      next_pass_ = os::now() + std::max(kScrubBudget * std::exchange(pass_cost_, {}), kShortestRest);
  }
  mirrors_.report_repairs(false);
  return hurries;
}

}  // namespace nv::store

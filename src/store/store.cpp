#include "store/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "store/checksum.h"
#include "store/log/truncation.h"
#include "store/replica/mirrored_log.h"

namespace nv::store {
namespace {

// A store that holds a job goes back to the release that made it, so it gets no new format and no new files.
bool is_of_earlier_release(const Superblock& superblock) {
  return superblock.holds_job != 0 && superblock.keeping.epoch == 0;
}

}  // namespace

bool Store::open_directories(const char* path, Pairing& pairing, Error& error) {
  Directory& own = mirrors_[0].directory;
  const char* replica = options_.replica;
  if (replica == nullptr) return own.open(path, options_.access, options_.wait, options_.medium, error);
  mirrors_.add_replica();
  // Even a tool makes the mirror that is lost.
  const auto access_beside = [&](const char* other) {
    return os::sys(SYS_access, os::Text::of(other, "/", name_of(FileId::kSuperblock)).c_str(), F_OK) == 0
               ? Access::kCreate
               : options_.access;
  };
  os::Tap* tap = options_.medium != nullptr ? &options_.medium->replica() : nullptr;
  return own.open(path, access_beside(replica), options_.wait, options_.medium, error) &&
         (!own.is_at(replica) || error.set(EINVAL, "the replica ", replica, " is the store itself")) &&
         mirrors_[1].directory.open(replica, access_beside(path), options_.wait, tap, error) &&
         pair_up(own, mirrors_[1].directory, options_.fresh, pairing, error);
}

// Without its superblock, nothing can tell what its snapshots need.
bool Store::may_start_afresh(const Directory& directory, Error& error) const {
  SnapshotFiles snapshots;
  if (Error unread; !find_snapshots(directory, snapshots, unread) || snapshots.empty()) return true;
  error.message.add("; a fresh start would lose its snapshots, so first delete their files, ",
                    kSnapshotPrefix, "*");
  return false;
}

bool Store::find_superblock(Directory& directory, bool& discards, Error& error) {
  const bool readable = directory.read_superblock(error);
  if (!readable && error.code == ENOENT) {
    const bool may_create = options_.access != Access::kUpdate;
    created_ = may_create && directory.is_empty();
    if (created_) return directory.create_superblock(empty_superblock(), error);
    return error.set(EINVAL, directory.path(), " is not a store: it has no superblock",
                     may_create ? ", and is not empty" : "");
  }
  if (!readable || !directory.check_whole(error))
    return options_.fresh && (readable || error.code == EIO) && may_start_afresh(directory, error) &&
           directory.write_superblock(empty_superblock(), error);
  const Superblock& found = directory.superblock();
  discards = options_.fresh;
  if (discards || options_.access != Access::kCreate) return true;
  if (!found.is_empty() && (found.holds_job != 0) != options_.is_for_job) {
    return error.set(EEXIST, "the store ", directory.path(),
                     options_.is_for_job ? " holds a program's memory, and no job to resume"
                                         : " holds a job, which needs NVTHREADS_RESUME=1",
                     "; give this run a store of its own");
  }
  if (!admit(options_.user, found, directory.path(), admission_, error)) return false;
  discards = admission_.discards;
  return true;
}

// After a kill, the newest copy may be in the page cache only, and nothing may be built on it yet.
bool Store::align_superblocks(const Pairing& pairing, Error& error) {
  Mirror& lead = mirrors_[pairing.lead];
  Mirror& other = mirrors_.other(lead);
  const Superblock newest = lead.directory.superblock();
  const Found found = pairing.found[1 - pairing.lead];
  const bool other_has_it = found == Found::kWhole && other.directory.copies_agree() &&
                            other.directory.superblock().lineage.stamp == newest.lineage.stamp;
  lead.role = Role::kInStep;
  if (pairing.in_step) other.role = Role::kInStep;
  if (!pairing.in_step || !other_has_it) other.directory.assume_superblock(newest);
  if (pairing.in_step && found == Found::kOrphan) mirrors_.note_repair(other, FileId::kSuperblock);
  const auto align = [&](Mirror& mirror) {
    return (&mirror == &lead ? created_ || lead.directory.copies_agree() : other_has_it) ||
           mirror.directory.put_superblock(mirror.directory.superblock(), error);
  };
  if (!mirrors_.each(Role::kInStep, error, align)) return false;
  if (!has_replica() || pairing.in_step) return true;
  // A partial mirror must not outlast the one that it is copied from.
  return lead.directory.sync(error) && lead.directory.sync_parent(error) &&
         (found == Found::kWhole || other.directory.mark_partial(error));
}

// Other files must not outlast the superblock's name, which a writer that was killed may have left unsynced.
bool Store::open_files(Mirror& mirror, Error& error) const {
  const Directory& directory = mirror.directory;
  const bool can_be_replaced = mirrors_.both_in_step() || !mirror.is_in_step();
  const auto has_bulk = [](const Mirror& each) { return each.directory.has_file(FileId::kBulk); };
  const bool wants_bulk =
      (options_.is_for_job && mirrors_.superblock().is_empty()) ||
      (mirrors_.superblock().holds_job != 0 && std::ranges::any_of(mirrors_.all(), has_bulk));
  return (created_ || directory.sync(error)) && mirror.image.open(directory, error, can_be_replaced) &&
         (!wants_bulk || directory.open_file(FileId::kBulk, false, mirror.bulk, error)) &&
         directory.open_file(FileId::kLog, !can_be_replaced && directory.superblock().log_size != 0,
                             mirror.log, error) &&
         (options_.access >= Access::kTemporary ||
          mirror.kept.open(directory, O_RDWR | (is_of_earlier_release(directory.superblock()) ? 0 : O_CREAT),
                           error));
}

// An earlier writer may have been killed before a sync, and a copy of a store has had none. What a discarded
// store has left in the files is kept for its holds before it is cut off.
bool Store::ready_files(Error& error) {
  const Superblock& superblock = mirrors_.superblock();
  return mirrors_.each(Role::kOut, error, [&](Mirror& mirror) { return open_files(mirror, error); }) &&
         (!mirrors_.both_in_step() || scrubber_.restore_files(error)) &&
         mirrors_.lead().image.check_sizes(error) && keeper_.open(error) &&
         (superblock.phase != Phase::kIdle || keeper_.keep(nullptr, error)) &&
         mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) {
           if (!created_) mirror.image.mark_unsynced();
           return (superblock.phase != Phase::kIdle ||
                   mirror.image.fit(superblock.area_sizes, false, error)) &&
                  mirror.image.sync(error) && mirror.directory.sync(error);
         });
}

// Holds may need an interrupted truncation to be completed. Only for snapshots is a failure of that an error.
bool Store::prepare_to_discard(Error& error) {
  const Directory& lead = mirrors_.lead().directory;
  Holders holders;
  if (KeptFiles files; !files.open(lead, O_RDONLY, error) || !holders.add(files, error)) return false;
  if (holders.all().empty()) return true;
  if (ready_files(error) && (mirrors_.superblock().phase == Phase::kIdle || complete_phase(false, error)))
    return !has_durable(holders.all()) || keeper_.has_room_for_image(error);
  if (has_durable(holders.all())) return may_start_afresh(lead, error);
  Superblock next = mirrors_.superblock();
  next.keeping.oldest_reader = next.keeping.epoch + 1;
  return mirrors_.write_superblock(next, error);
}

bool Store::open_and_recover(const char* path, Error& error) {
  Pairing pairing;
  bool discards = false;
  if (!open_directories(path, pairing, error) ||
      !find_superblock(mirrors_[pairing.lead].directory, discards, error) ||
      !align_superblocks(pairing, error))
    return false;
  // This step parts the pair from any copy that was made of one mirror while it was closed.
  if (discards ? !prepare_to_discard(error) || !forget_contents(error)
               : pairing.in_step && !mirrors_.write_superblock(mirrors_.superblock(), error))
    return false;
  crashed_ = mirrors_.superblock().running != 0;
  if (!ready_files(error)) return false;
  // What can be repaired should be, even if the log turns out to be lost.
  if (options_.scrubs && mirrors_.both_in_step() && mirrors_.superblock().phase == Phase::kIdle)
    scrubber_.scrub(error);
  if (!recover(error)) return false;
  const bool is_doubtful = !mirrors_.both_in_step() || pairing.found[0] != pairing.found[1];
  if (!has_replica() || !(is_doubtful || options_.scrubs) || scrubber_.scrub(error)) return true;
  if (!options_.scrubs) os::warn(error.message, "; see nvthreads check");
  return !options_.scrubs;
}

bool Store::open(const char* path, const OpenOptions& options, Error& error) {
  options_ = options;
  const bool opened = open_and_recover(path, error);
  mirrors_.report_repairs(true);
  if (!opened) close();
  return opened;
}

// A mirror that is emptied by itself must not pass for the newer of its pair.
bool Store::forget_contents(Error& error) {
  Superblock current = mirrors_.superblock();
  keeper_.begin_epoch(current);
  Superblock next = empty_superblock();
  next.keeping = current.keeping;
  return has_replica() ? mirrors_.write_superblock(next, error)
                       : mirrors_[0].directory.write_superblock(next, error);
}

bool Store::discard(Error& error) {
  crashed_ = false;
  return (!keeper_.has_snapshots() || keeper_.has_room_for_image(error)) && forget_contents(error) &&
         keeper_.keep(nullptr, error) && mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) {
           return mirror.image.fit({}, false, error) && mirror.image.sync(error);
         });
}

bool Store::upgrade(Error& error) {
  Superblock next = mirrors_.superblock();
  if (next.keeping.epoch != 0) return true;
  if (is_of_earlier_release(next))
    return error.set(ENOTSUP, directory().path(), " belongs to a run of a release without snapshots");
  store::upgrade(next);
  return mirrors_.write_superblock(next, error);
}

Place Store::place() const {
  return {directory().path().c_str(), has_replica() ? mirrors_[1].directory.path().c_str() : nullptr,
          options_.medium};
}

bool Store::tend() {
  if (log_.error() != 0) return false;
  keeper_.tend();
  return has_replica() && scrubber_.tend();
}

void Store::fix_descriptors() {
  scrubber_.keep_descriptors();
  for (const Mirror& mirror : mirrors_.all()) {
    mirror.directory.fix_descriptors();
    mirror.image.fix_descriptors();
    mirror.kept.fix_descriptors();
    mirror.log.fix();
    mirror.status.fix();
  }
}

void Store::close() {
  for (Mirror& mirror : mirrors_.all()) {
    mirror.status.close();
    mirror.bulk.close();
    mirror.log.close();
    mirror.kept.close();
    mirror.image.close();
    mirror.directory.close();
  }
}

bool Store::is_pinned() const {
  return std::ranges::any_of(mirrors_.all(),
                             [](const Mirror& mirror) { return mirror.directory.is_pinned(); });
}

bool Store::enter_phase(Superblock next, Phase phase, Lsn durable, size_t log_size, Error& error) {
  if (!is_of_earlier_release(next)) keeper_.begin_epoch(next);
  next.phase = phase;
  next.durable = durable;
  next.log_size = log_size;
  return mirrors_.write_superblock(next, error);
}

bool Store::complete_phase(bool may_hold, Error& error) {
  const Superblock current = mirrors_.superblock();
  MirroredLog log(mirrors_, log_);
  if (!log.read_until(current.durable, error)) return false;
  const Truncation truncation(current, log.records());
  Superblock next = truncation.next_superblock();
  if (!may_hold && !truncation.newly_pending().empty()) {
    // The log keeps what the image now has too, which does no harm.
    const AreaSizes sizes = next.area_sizes;
    next = current;
    next.area_sizes = sizes;
    next.phase = Phase::kIdle;
  } else if (!truncation.newly_pending().empty() &&
             !mirrors_.each(Role::kInStep, error, [&](const Mirror& mirror) {
               return write_pending(mirror.directory, kPendingFiles[next.pending_file],
                                    truncation.newly_pending(), error);
             })) {
    return false;
  }
  if (!keeper_.keep(&truncation.replay(), error)) return false;
  next.keeping = mirrors_.superblock().keeping;
  next.keeping.kept_until = next.keeping.epoch;
  return truncation.replay().apply_to(image_, error) && mirrors_.write_superblock(next, error);
}

bool Store::truncate(Error& error) {
  // Writing to a file that has been cut short would hide that.
  if ((has_replica() && !scrubber_.restore_files(error)) ||
      !enter_phase(mirrors_.superblock(), Phase::kTruncating, log_.settled(), log_.durable_size(), error) ||
      !complete_phase(true, error))
    return false;
  log_.release(mirrors_.superblock());
  return true;
}

// The new segment must not get a slot that still has an earlier one's bytes.
bool Store::purge(Error& error) {
  const auto check = [&](long result) {
    return mirrors_.lead().directory.check(result, "write", FileId::kLog, error);
  };
  if (!log_.has_commits()) return true;
  if (!check(log_.wipe_released()) || !check(log_.leave_segment()) || !truncate(error)) return false;
  const Superblock& current = mirrors_.superblock();
  for (const Mirror& mirror : mirrors_.all()) {
    for (uint32_t pending = 0; pending < std::size(kPendingFiles) && mirror.is_in_step(); ++pending) {
      if (pending != current.pending_file || current.pending_size == 0)
        mirror.directory.remove_file(kPendingFiles[pending]);
    }
  }
  keeper_.tidy();
  return check(log_.wipe_released());
}

bool Store::find_end_of_log(Error& error) {
  MirroredLog log(mirrors_, log_);
  return log.settle_end(error) && enter_phase(mirrors_.superblock(), Phase::kFinishing, log.end(),
                                              mirrors_.superblock().log_size, error);
}

// Except for snapshots, it takes no disk space that was not reserved, so that a store on a full disk opens.
bool Store::recover(Error& error) {
  const Superblock& current = mirrors_.superblock();
  if (current.phase != Phase::kIdle || current.log_size != 0) {
    for (const Duration deadline = os::now() + options_.wait; is_pinned() && os::now() < deadline;)
      os::sleep_for(1ms);
    if ((current.phase == Phase::kTruncating && !complete_phase(false, error)) ||
        (current.phase == Phase::kIdle && !find_end_of_log(error)) || !complete_phase(false, error)) {
      return false;
    }
  }
  keeper_.tidy();
  return clear_log(error);
}

bool Store::clear_log(Error& error) {
  return mirrors_.each(Role::kInStep, error, [&](const Mirror& mirror) {
    if (mirror.log.size() == 0) return true;
    for (const FileId pending : kPendingFiles) mirror.directory.remove_file(pending);
    mirror.image.unreserve();
    return mirror.directory.check(mirror.log.resize(0), "shorten", FileId::kLog, error);
  });
}

bool Store::set_running(bool running, Error& error) {
  Superblock next = mirrors_.superblock();
  if (running && !is_of_earlier_release(next)) store::upgrade(next);
  // A tool leaves the next program to find what the last one left.
  const bool is_tool = options_.access == Access::kUpdate;
  next.running = running || (is_tool && crashed_) ? 1 : 0;
  if (!is_tool) {
    next.disposable = options_.user.afresh_id != 0 ? 1 : 0;
    next.holds_job = options_.is_for_job ? 1 : 0;
    next.usage = admission_.usage;
    set_unfinished(next.usage, admission_.owner, running);
  }
  if (running) next.log_size = std::max(next.log_size, kLogSegmentSize);
  return mirrors_.write_superblock(next, error);
}

bool Store::set_persists(Persists persists, Error& error) {
  Superblock next = mirrors_.superblock();
  next.usage.persists = persists;
  return mirrors_.write_superblock(next, error);
}

bool Store::start(ByteRange log_mapping, bool may_use_pmem, Error& error) {
  // The store may have been emptied since it was opened.
  if (!admit(options_.user, mirrors_.superblock(), directory().path(), admission_, error)) return false;
  if (admission_.owner != kNoOwner) crashed_ = admission_.was_unfinished;
  if (!mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) {
        return mirror.directory.open_file(FileId::kStatus, false, mirror.status, error);
      }))
    return false;
  // With a replica, each read compares the mirrors.
  if (!has_replica()) mirrors_[0].image.open_uncached();
  generation_ = mirrors_.superblock().generation;
  publish({});
  std::optional<Pmem> pmem;
  if (may_use_pmem && std::ranges::all_of(mirrors_.all(), wants_pmem, &Mirror::log)) {
    pmem = options_.medium != nullptr ? options_.medium->pmem_at(log_mapping, has_replica()) : load_pmem();
    if (!pmem)
      os::warn("cannot load libpmem.so.1, so ", directory().path(), " is synced as an ordinary file");
  }
  const long started = log_.start(mirrors_, generation_, log_mapping, pmem);
  if (admission_.usage != Usage{}) log_.allow_lanes(mirrors_);
  return mirrors_.lead().directory.check(started, "write", FileId::kLog, error) &&
         mirrors_.each(Role::kInStep, error,
                       [&](const Mirror& mirror) { return mirror.directory.sync_parent(error); }) &&
         set_running(true, error);
}

// Recovery reads no log while the superblock gives it no size.
bool Store::start_draft(Error& error) {
  const long started = log_.start(mirrors_, mirrors_.superblock().generation, {0, kMaxLogSize}, std::nullopt);
  return mirrors_.lead().directory.check(started, "write", FileId::kLog, error);
}

void Store::drop_draft() {
  Error ignored;
  clear_log(ignored);
}

// The areas grow before that write, and shrink after it. Meanwhile they end in zeros.
bool Store::commit_draft(const Superblock& users, const AreaSizes& sizes, Error& error) {
  const auto fit = [&](const AreaSizes& wanted) {
    return mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) {
      return mirror.image.fit(wanted, true, error) && mirror.image.sync(error);
    });
  };
  Superblock next = mirrors_.superblock();
  store::upgrade(next);
  for (size_t area = 0; area < kAreaCount; ++area)
    next.area_sizes[area] = std::max(next.area_sizes[area], sizes[area]);
  next.running = users.running;
  next.disposable = users.disposable;
  next.holds_job = users.holds_job;
  next.usage = users.usage;
  if (!fit(next.area_sizes) ||
      !enter_phase(next, Phase::kFinishing, log_.durable(), log_.durable_size(), error) || !recover(error))
    return false;
  next = mirrors_.superblock();
  return std::exchange(next.area_sizes, sizes) == sizes ||
         (mirrors_.write_superblock(next, error) && fit(sizes));
}

void Store::publish(Status status) const {
  status.checksum = status_checksum(status, generation_);
  for (const Mirror& mirror : mirrors_.all()) mirror.status.write_at(&status, sizeof status, 0);
}

bool Store::finish(Error& error) {
  mirrors_.take_over();
  const bool finished =
      (!has_replica() || scrubber_.restore_files(error)) && recover(error) && set_running(false, error);
  mirrors_.report_repairs(true);
  return finished;
}

}  // namespace nv::store

#include "store/replica/pairing.h"

#include "store/checksum.h"
#include "store/log/log_reader.h"
#include "store/log/truncation.h"

namespace nv::store {
namespace {

// Leaves in `error` why a mirror that is neither whole nor empty cannot be used.
bool classify(Directory& directory, Found& found, Error& error) {
  if (!directory.is_open()) return found = Found::kNothing, true;
  // A passing error must not cost the newer mirror its superblock.
  if (directory.read_superblock(error) || directory.read_superblock(error))
    return found = directory.check_whole(error) ? Found::kWhole : Found::kPartial, true;
  if (error.code == ENOENT && directory.is_empty()) return found = Found::kNothing, true;
  found = Found::kOrphan;
  if (error.code != ENOENT) return error.code == EIO;
  directory.missing(FileId::kSuperblock, error);
  return std::ranges::any_of(kAreas, [&](const Area& area) { return directory.has_file(area.sums_file); }) ||
         error.set(EINVAL, directory.path(), " is not a store: it has no superblock, and is not empty");
}

// Damage never makes a page that matches its checksum, except for zeros. A truncation may have got further on
// one mirror, so pages are compared as it leaves them.
bool has_page_of_its_own(const Directory& orphan, const Directory& whole, const Truncation& truncation) {
  Image ours;
  Image theirs;
  Error ignored;
  if (!ours.open(orphan, ignored) || !theirs.open(whole, ignored)) return true;
  Page page;
  const auto sum_if_sound = [&](const Image& image, Address address) -> uint64_t {
    uint64_t sum = 0;
    const PageIndex index = page_of(address);
    const bool is_sound = image.read(index, {&page, 1}, ignored) &&
                          image.read_sums(index, {&sum, 1}, ignored) &&
                          truncation.replay().redo(index, page, sum);
    return is_sound ? sum : 0;
  };
  for (size_t area = 0; area < kAreaCount; ++area) {
    const Address stored_end = kAreas[area].range.begin + truncation.next_superblock().area_sizes[area];
    for (ByteRange left = kAreas[area].range; (left.begin = ours.next_data(left)) < left.end;
         left.begin += kPageSize) {
      const uint64_t sum = sum_if_sound(ours, left.begin);
      const uint64_t their_sum = sum_if_sound(theirs, left.begin);
      if (sum != 0 && sum != their_sum && (their_sum != 0 || left.begin >= stored_end)) return true;
    }
  }
  return false;
}

// Each run without the other mirror starts the next generation. A slot's first record tells whether it is of
// one.
bool has_later_log(const Directory& orphan, const Superblock& whole) {
  constexpr uint64_t kMostRuns = 1 << 16;
  constexpr size_t kMostSlots = 8;
  os::File log;
  Error ignored;
  const os::ScopedArray<std::byte> slot(kLogSegmentSize);
  const auto& record = *reinterpret_cast<const Record*>(slot.begin());
  if (!orphan.open_file(FileId::kLog, true, log, ignored)) return false;
  for (size_t number = 0; number < kMostSlots; ++number) {
    if (log.read_padded(slot.begin(), kLogSegmentSize, number * kLogSegmentSize) != 0 ||
        record.checksum == 0 || record.size() > kLogSegmentSize)
      continue;
    const uint64_t changes = checksum(record.changes());
    for (uint64_t later = whole.log_size != 0 ? 1 : 0; later < kMostRuns; ++later) {
      if (record_checksum(record, record.regions(), changes, whole.generation + later) == record.checksum)
        return true;
    }
  }
  return false;
}

bool adopt_orphan(Directory& orphan, const Directory& whole, Pairing& pairing, Error& error) {
  orphan.assume_superblock(whole.superblock());
  pairing.in_step = whole.superblock().lineage.standing == Standing::kPaired;
  std::array<os::File, 2> logs;
  LogReader reader(whole);
  LogReader spare(orphan);
  Records records;
  if (whole.superblock().phase != Phase::kIdle) {
    if (whole.open_file(FileId::kLog, true, logs[0], error)) reader.open(logs[0], true, error);
    if (orphan.open_file(FileId::kLog, true, logs[1], error)) spare.open(logs[1], true, error);
    reader.lean_on(spare);
    if (reader.read_pending(records, error) || spare.read_pending(records, error))
      reader.read_until(whole.superblock().durable, records, error);
  }
  const Truncation truncation(whole.superblock(), {records.begin(), records.size()});
  return (!has_later_log(orphan, whole.superblock()) && !has_page_of_its_own(orphan, whole, truncation)) ||
         error.set(EEXIST, orphan.path(), " has no sound superblock, and holds data that ", whole.path(),
                   " does not; remove it to have it copied anew");
}

bool compare_lineages(const Directory& store, const Directory& replica, Pairing& pairing, Error& error) {
  const Lineage& ours = store.superblock().lineage;
  const Lineage& theirs = replica.superblock().lineage;
  const bool we_are_ahead = ours.standing == Standing::kAhead;
  const bool they_are_ahead = theirs.standing == Standing::kAhead;
  if (ours.stamp == 0 || theirs.stamp == 0 ||
      (ours.stamp != theirs.stamp && ours.parent != theirs.stamp && theirs.parent != ours.stamp)) {
    return error.set(EEXIST, replica.path(), " is not the replica of ", store.path(),
                     ": it is another store, or a copy from another time; remove the one that is not wanted");
  }
  if (we_are_ahead && they_are_ahead) {
    return error.set(EEXIST, store.path(), " and its replica ", replica.path(),
                     " have each been used without the other; remove the one that is not wanted");
  }
  pairing.in_step = !we_are_ahead && !they_are_ahead;
  pairing.lead = (pairing.in_step ? theirs.parent == ours.stamp : they_are_ahead) ? 1 : 0;
  return true;
}

}  // namespace

bool pair_up(Directory& store, Directory& replica, bool fresh, Pairing& pairing, Error& error) {
  const std::array mirrors{&store, &replica};
  auto& [found, lead, in_step] = pairing = {};
  if (!classify(store, found[0], error) || !classify(replica, found[1], error)) return false;
  if (found[0] != Found::kWhole && found[1] != Found::kWhole) return fresh || found[1] == Found::kNothing;
  if (found[0] == found[1]) return compare_lineages(store, replica, pairing, error);
  lead = found[0] == Found::kWhole ? 0 : 1;
  if (lead == 1 && replica.superblock().lineage.stamp == 0) {
    return error.set(EEXIST, replica.path(), " is not the replica of ", store.path(),
                     ": it is a store that has never had one");
  }
  return found[1 - lead] != Found::kOrphan ||
         adopt_orphan(*mirrors[1 - lead], *mirrors[lead], pairing, error);
}

// A writer can take two steps between the readings of two superblocks, or of one's two copies.
bool look_at_pair(const Place& place, std::array<Directory, 2>& mirrors, Pairing& pairing, Error& error) {
  constexpr int kAttempts = 10;
  const bool has_replica = place.replica != nullptr;
  for (size_t mirror = 0; mirror < (has_replica ? 2 : 1); ++mirror) {
    if (!mirrors[mirror].open(place.path_of(mirror), Access::kRead, {}, place.tap_of(mirror), error) &&
        (!has_replica || error.code != ENOENT))
      return false;
  }
  if (has_replica && mirrors[0].is_at(place.replica))
    return error.set(EINVAL, "the replica ", place.replica, " is the store itself");
  for (int attempt = 1; !pair_up(mirrors[0], mirrors[1], false, pairing, error); ++attempt) {
    if (attempt == kAttempts || !mirrors[0].has_writer()) return false;
  }
  const Found found = pairing.found[pairing.lead];
  return found == Found::kWhole ||
         (found == Found::kNothing && error.set(EINVAL, place.path, " is not a store: it has no superblock"));
}

}  // namespace nv::store

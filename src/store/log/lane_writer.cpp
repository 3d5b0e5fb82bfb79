// The part of LogWriter that hands out lanes, and takes them back.
#include "os/atomic.h"
#include "store/checksum.h"
#include "store/log/log_writer.h"

namespace nv::store {
namespace {

// What is left of a lane at its closing is wasted, so each is twice what its thread wanted of the last.
constexpr size_t kSmallestLane = 512;
// A truncation ends before the lanes that are open, so they must be a small part of the log.
constexpr size_t kLongestRun = 16 * kMiB;
constexpr size_t kShortestLog = 32 * kKiB;
// A run costs a few records. So for each of these in the largest lane, a commit must first have had no other
// need of the lock.
constexpr size_t kBytesForCommit = kKiB;

size_t largest_lane(size_t log_limit) {
  return std::clamp(align_down(log_limit / 32, kLineSize), kSmallestLane, Lane::kLargestSize);
}

}  // namespace

// Mirrors fail and join under the log's lock. A file may lose any of the records that were not synced, and
// nothing would show that a lane lacks one.
void LogWriter::allow_lanes(const Mirrors& mirrors) {
  supports_lanes_ = on_pmem() && files_.pmem().read_clock != nullptr && !mirrors.has_replica();
}

Lane* LogWriter::lock_lane(size_t thread, size_t room) {
  Lane& lane = lanes_[thread % kLanes];
  if (lane.is_open()) {
    lane.lock();
    if (lane.has_room(room) && error() == 0) [[likely]] {
      return &lane;
    }
    lane.unlock();
  }
  lock_beside_lanes();
  if (!may_open_lanes_) return nullptr;
  lane.lock();
  if (open_lane(lane, room)) {
    unlock();
    return &lane;
  }
  lane.unlock();
  close_lanes();
  return nullptr;
}

void LogWriter::note_commit(bool is_independent, size_t log_limit) {
  independent_commits_ = is_independent && log_limit >= kShortestLog ? independent_commits_ + 1 : 0;
  if (independent_commits_ <= largest_lane(log_limit) / kBytesForCommit) return;
  log_limit_ = log_limit;
  may_open_lanes_ = true;
}

// Returns whether the lane is the only one that the run has had.
bool LogWriter::join_run(Lane& lane) {
  if (!has_lanes_) {
    has_lanes_ = true;
    first_lane_ = static_cast<uint8_t>(&lane - lanes_.data());
    return true;
  }
  Lane& first = lanes_[first_lane_];
  if (&first == &lane || !first.is_alone()) return first.is_alone();
  const os::Locked locked(first);
  first.set_lone_time(0);
  return false;
}

bool LogWriter::open_lane(Lane& lane, size_t room) {
  const size_t longest_run = std::min(log_limit_ / 4, kLongestRun);
  if (has_closed_lanes_) end_lanes(Reach::kMapping);
  if (room > Lane::kLargestSize || tail() + room - settled() > longest_run) return false;
  constexpr size_t kWords = 3;
  constexpr size_t kHeaderSize = sizeof(Record) + kWords * sizeof(RegionId);
  const bool is_alone = join_run(lane);
  resume(kHeaderSize + kLineSize + room, Reach::kMapping, false);
  const Lsn begin{align_up(tail().bytes + kHeaderSize, kLineSize)};
  const size_t wanted =
      std::clamp(2 * (lane.next() - lane.begin() + room), kSmallestLane, largest_lane(log_limit_));
  const size_t size = std::min(std::max(wanted, room), kLogSegmentSize - begin.offset());
  const uint64_t time = Lane::take_time(files_.pmem());
  const RegionId words[kWords] = {size, time, lane.is_open() ? lane.next().bytes : 0};
  if (write_record(tail(), RecordKind::kLane, words, {{}, checksum({})}) == 0) return false;
  tail_.store(begin + size, std::memory_order_release);
  durable_.store(begin + size, std::memory_order_release);
  appended_.store(begin + size, std::memory_order_release);
  const Address address = files_.first_mapping() + slot_ * kLogSegmentSize + begin.offset();
  lane.open(begin, ByteRange::sized(address, size), files_.pmem(), generation_);
  lane.set_lone_time(is_alone ? time : 0);
  os::raise_to(used_lanes_, static_cast<size_t>(&lane - lanes_.data()) + 1);
  return true;
}

// The caller may be unable to reach the log, so the record that says where they ended waits for the next.
void LogWriter::close_lanes() {
  independent_commits_ = 0;
  if (!may_open_lanes_) return;
  may_open_lanes_ = false;
  for (Lane& lane : std::span(lanes_).first(used_lanes_)) {
    if (!lane.is_open()) continue;
    const os::Locked locked(lane);
    lane.close();
    lane_ends_[closed_lanes_++] = lane.next().bytes;
  }
  has_closed_lanes_ = has_lanes_;
}

void LogWriter::end_lanes(Reach reach) {
  const std::span ends = std::span(lane_ends_).first(std::exchange(closed_lanes_, 0));
  resume(sizeof(Record) + ends.size_bytes(), reach, false);
  has_lanes_ = false;
  has_closed_lanes_ = false;
  write_record(tail(), RecordKind::kLanesEnd, ends, {{}, checksum({}), reach});
}

uint64_t LogWriter::progress() const {
  uint64_t sum = tail().bytes;
  for (const Lane& lane : std::span(lanes_).first(used_lanes_)) sum += lane.next().bytes;
  return sum;
}

}  // namespace nv::store

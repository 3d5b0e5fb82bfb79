// The part of LogReader that reads a run of lanes, and puts their records in the order of their times.
#include "store/log/log_reader.h"

namespace nv::store {
namespace {

Lsn begin_of(const Record& lane) { return lane.next(); }
Lsn end_of(const Record& lane) { return lane.next() + lane.regions()[0]; }
uint64_t opening_time(const Record& lane) { return lane.regions()[1]; }

// Mends a heap whose least item has grown.
template <class Item, class Key>
void sift_down(std::span<Item> heap, Key key_of) {
  for (size_t parent = 0, child = 1; child < heap.size(); parent = child, child = 2 * child + 1) {
    if (child + 1 < heap.size() && key_of(heap[child + 1]) < key_of(heap[child])) ++child;
    if (key_of(heap[parent]) <= key_of(heap[child])) return;
    std::swap(heap[parent], heap[child]);
  }
}

}  // namespace

void LogReader::note_lane_end(Lsn end) {
  FoundLane* after =
      std::ranges::upper_bound(lanes_, end, {}, [](const FoundLane& lane) { return begin_of(*lane.header); });
  if (after != lanes_.begin()) after[-1].known_end = std::min(end, end_of(*after[-1].header));
}

bool LogReader::add_lane(const Record& header) {
  const size_t size = header.regions()[0];
  if (size % kLineSize != 0 || size > kLogSegmentSize - header.position.offset() - header.size())
    return false;
  note_lane_end({header.regions()[2]});
  lanes_.push_back({&header, {}, 0, 0});
  return true;
}

const Record* LogReader::record_in_lane(const Record& header, Lsn position) const {
  const Record* record = valid_record(offset_of(header) + (position - header.position));
  if (record == nullptr || record->position != position)
    record = spare_ == nullptr ? nullptr : spare_->record_at(position);
  return record != nullptr && record->kind == RecordKind::kInLane && record->next() <= end_of(header)
             ? record
             : nullptr;
}

// Returns the position of the first record that is not whole.
Lsn LogReader::take_from_lane(const Record& header, Lsn position) {
  while (const Record* record = position < end_of(header) ? record_in_lane(header, position) : nullptr) {
    timed_.push_back({record->time(), record});
    if (spare_ != nullptr) walked_.push_back(record);
    position = record->next();
  }
  return position;
}

// A record is durable before the next one in its lane is begun.
bool LogReader::was_written(const FoundLane& lane, Lsn gap) const {
  if (lane.known_end != Lsn{}) return gap < lane.known_end;
  for (Lsn position = gap; position < end_of(*lane.header); position = position + kLineSize) {
    if (record_in_lane(*lane.header, position) != nullptr) return true;
  }
  return false;
}

std::optional<Lsn> LogReader::read_lane(FoundLane& lane) {
  const Record& header = *lane.header;
  lane.next = timed_.size();
  Lsn end = take_from_lane(header, begin_of(header));
  bool is_damaged = was_written(lane, end);
  // The proof may have been copied later than the gap.
  if (const size_t offset = offset_of(header) + (end - header.position);
      is_damaged && live_log_ != nullptr && offset < file_.size()) {
    live_log_->read_padded(&file_[offset], std::min(end_of(header) - end, file_.size() - offset), offset);
    const Lsn gap = std::exchange(end, take_from_lane(header, end));
    is_damaged = end == gap || end < lane.known_end;
  }
  lane.end = timed_.size();
  return is_damaged ? std::optional(end) : std::nullopt;
}

// Few lanes are in use at any one time, so each joins the heap only when its first record is due.
void LogReader::merge_lanes(uint64_t horizon, Records& records) {
  const auto next_time = [&](const FoundLane& lane) { return timed_[lane.next].time; };
  FoundLane* const last = std::remove_if(lanes_.begin(), lanes_.end(),
                                         [](const FoundLane& lane) { return lane.next == lane.end; });
  FoundLane* const heap = lanes_.begin();
  std::ranges::sort(heap, last, {}, next_time);
  FoundLane* heap_end = heap;
  for (FoundLane* waiting = heap; heap_end != heap || waiting != last;) {
    if (waiting != last && (heap_end == heap || next_time(*waiting) < next_time(*heap))) {
      *heap_end++ = *waiting++;
      std::ranges::push_heap(heap, heap_end, std::greater{}, next_time);
    }
    if (next_time(*heap) > horizon) return;
    records.push_back(timed_[heap->next++].record);
    if (heap->next == heap->end) *heap = *--heap_end;
    sift_down(std::span(heap, heap_end), next_time);
  }
}

// What is missing is later than the horizon, and so is all that follows from it.
bool LogReader::read_lanes(uint64_t horizon, Records& records) {
  for (FoundLane& lane : lanes_) {
    const std::optional<Lsn> gap = read_lane(lane);
    const uint64_t last_time = lane.next == lane.end ? opening_time(*lane.header) : timed_.back().time;
    latest_time_ = std::max(latest_time_, last_time);
    if (!gap) continue;
    horizon = std::min(horizon, last_time);
    if (!std::exchange(has_damaged_lane_, true)) end_ = *gap;
  }
  merge_lanes(horizon, records);
  lanes_.clear();
  timed_.clear();
  return !has_damaged_lane_;
}

bool LogReader::read_ended_lanes(const Record& following, Records& records) {
  if (following.kind == RecordKind::kLanesEnd) {
    for (const uint64_t end : following.regions()) note_lane_end({end});
  }
  return read_lanes(UINT64_MAX, records);
}

void LogReader::read_open_lanes(bool is_cut_short, Records& records) {
  has_open_lanes_ = true;
  const uint64_t last_opened = opening_time(*lanes_.back().header);
  read_lanes(live_log_ != nullptr ? horizon_ : is_cut_short ? last_opened : UINT64_MAX, records);
}

}  // namespace nv::store

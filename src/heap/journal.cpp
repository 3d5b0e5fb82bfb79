#include "heap/journal.h"

#include "heap/name_index.h"
#include "heap/thread_heap.h"

namespace nv::heap {

NV_THREAD_STATE(Journal, journal, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// Beyond these, a region that goes on for ever would take memory for ever.
constexpr size_t kMostSteps = 4 * kMiB;
constexpr size_t kMostFreedSpans = 4 * kGiB / kSpanSize;

void give_back(const Step& step) {
  if (step.kind == Step::kTookSmall || step.kind == Step::kFreedSmall) give_small(step.number, step.address);
  if (step.kind == Step::kTookLarge || step.kind == Step::kFreedLarge)
    give_large({span_of(step.address), step.number});
}

bool concerns_name(const Step& step) { return step.kind >= Step::kChangedName; }

}  // namespace

void Journal::add(const Step& step) {
  steps_.push_back(step);
  freed_spans_ += step.kind == Step::kFreedLarge ? step.number : 0;
  // Stopping needs the lock on the names.
  if ((steps_.size() > kMostSteps || freed_spans_ > kMostFreedSpans) && !name_index.is_held())
    stop_recording();
}

// A block that came and went since the last savepoint leaves nothing to bring back.
bool Journal::add_free(const Step& step) {
  constexpr size_t kFarthest = 32;
  const Step::Kind took = step.kind == Step::kFreedSmall ? Step::kTookSmall : Step::kTookLarge;
  for (size_t i = steps_.size();
       i-- > marks_.back() && steps_.size() - i <= kFarthest && !concerns_name(step);) {
    if (steps_[i].kind != took || steps_[i].address != step.address) continue;
    steps_[i] = steps_.back();
    steps_.pop_back();
    return false;
  }
  add(step);
  return true;
}

void Journal::stop_recording() {
  recording_ = false;
  for (const Step& step : steps_) {
    if (step.kind == Step::kFreedSmall || step.kind == Step::kFreedLarge) give_back(step);
    if (step.kind != Step::kFreedName) continue;
    const os::Locked locked(name_index);
    name_index.give_link(step.number);
  }
  steps_.capacity_in_bytes() > kMiB ? steps_.release() : steps_.clear();
  freed_spans_ = 0;
}

void Journal::push() {
  commit::push_savepoint();
  recording_ |= marks_.empty();
  marks_.push_back(steps_.size());
}

void Journal::pop() {
  commit::pop_savepoint();
  marks_.size() > 1 ? void(marks_.pop_back()) : clear();
}

void Journal::clear() {
  marks_.clear();
  stop_recording();
}

// The steps need no order: each is about a block, a slab or a link, whose metadata says what it now is.
const char* Journal::roll_back() {
  if (!recording_) return "it has allocated or freed too much";
  const std::span undone(steps_.begin() + marks_.back(), steps_.end());
  const os::Locked locked(name_index);
  for (const Step& step : undone) {
    if (concerns_name(step)) name_index.remove(step.number);
  }
  if (const char* obstacle = commit::roll_back()) return obstacle;
  size_t kept = marks_.back();
  for (const Step step : undone) {
    if (step.kind == Step::kTookSmall || step.kind == Step::kTookLarge) give_back(step);
    if (step.kind == Step::kFreedLarge) freed_spans_ -= step.number;
    if (step.kind == Step::kTookName) name_index.give_link(step.number);
    if (concerns_name(step) && record_at(step.number).object != 0) name_index.add(step.number);
    if (step.kind != Step::kMadeSlab) continue;
    // The slab stays, with its blocks in this thread's hands. An outer roll-back must write it once more.
    write_empty_slab(span_of(step.address), step.number, true);
    steps_[kept++] = step;
  }
  steps_.resize(kept);
  return nullptr;
}

}  // namespace nv::heap

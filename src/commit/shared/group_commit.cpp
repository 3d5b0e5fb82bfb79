// Group commits of shared pages: one snapshot, taken while no thread is in a region, logged as one region.
#include "commit/disk_space.h"
#include "commit/flusher.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/segments/extents.h"
#include "commit/shared/saved_chunks.h"
#include "commit/shared/shared_pages.h"
#include "commit/shared/tracts.h"
#include "commit/validator.h"
#include "commit/working_copy.h"
#include "os/atomic.h"
#include "snapshot/changed_pages.h"
#include "snapshot/page_logger.h"

namespace nv::commit {
namespace {

constexpr Duration kShortestGather = 2ms;
constexpr Duration kLongestGather = 128ms;
constexpr Duration kShortestCommitInterval = 250ms;
constexpr int kRunsPerHold = 20;

enum class Occasion : uint8_t { kRequest, kTimer };

struct GroupCommits {
  // Requests are numbered. A snapshot serves those that were made before it.
  std::atomic<uint64_t> requested{0};
  std::atomic<uint64_t> snapshotted{0};
  std::atomic<uint64_t> served{0};
  std::atomic<uint64_t> refused{0};
  // The latest that nobody waits for, and the latest whose thread has stopped the world for it.
  std::atomic<uint64_t> unattended{0};
  std::atomic<uint64_t> made_in_stop{0};
  std::atomic<uint32_t> waiters{0};
  os::Event news;
  // From a snapshot to the end of its commit, writes that are not durable no longer show as dirty.
  std::atomic<bool> is_logging{false};

  // The rest is the flusher's own.
  Duration gather = kShortestGather;
  Duration next_attempt{};
  snapshot::UnitCost chunk_cost{400us, 16};  // A commit of fewer chunks is mostly its sync.
  store::RegionId last_region = 0;
  uint64_t destructions_at_snapshot = 0;
  os::Array<Address> frozen;
  os::Array<Address> vacant;
  os::Array<Page> pages;
  snapshot::PageLogger logger;
};
NV_SHARED_STATE(GroupCommits, group, /*fork=*/os::kReset, /*resume=*/os::kKept);

// One chunk of a snapshot, as the validator is shown it.
class FrozenChunk final : public Frozen {
 public:
  // `pages` are what the chunk held.
  FrozenChunk(Address chunk, std::span<const Page, kChunkPages> pages)  // NOLINT(*-member-init)
      : address_(chunk), pages_(pages) {
    if (!store::is_in_extent(store::page_of(chunk))) return;
    const Extent& extent = extent_holding(store::page_of(chunk));
    const Segment& segment = segment_entry(extent.segment);
    placement_ = {extent.segment, ByteRange::sized(kSegmentBase, segment.size), segment.metadata_size};
    address_ = segment.size != 0 && is_current() ? kSegmentBase + extent.offset() : 0;
  }

  void inspect(size_t page) {
    if (validator != nullptr && address_ != 0)
      validator->inspect_frozen(placement_, address_ + page * kPageSize, pages_[page], *this);
  }

  bool read(Address address, void* to, size_t size) override {
    if (address - address_ < kChunkSize) {
      std::memcpy(to, at(address_of(pages_.data()) + address - address_), size);
      return true;
    }
    if (const Address page = align_down(address, kPageSize); std::exchange(cached_at_, page) != page) {
      const ByteRange offsets = ByteRange::sized(page - placement_.range.begin, kPageSize);
      const ExtentIndex extent = placement_.segment != 0 ? find_extent(placement_.segment, offsets.begin) : 0;
      is_cached_ = placement_.segment == 0
                       ? peek_frozen(offsets, &cache_)
                       : extent != 0 && peek_frozen(in_area(extent, offsets), &cache_) && is_current();
    }
    if (is_cached_) std::memcpy(to, at(address_of(&cache_) + address % kPageSize), size);
    return is_cached_;
  }

 private:
  // Once a segment has gone, an extent may have changed hands since the snapshot.
  static bool is_current() { return extent_tables.destructions == group.destructions_at_snapshot; }

  Placement placement_;
  Address address_;  // 0 if there is nothing to inspect.
  std::span<const Page, kChunkPages> pages_;
  Address cached_at_ = 0;
  bool is_cached_ = false;
  Page cache_;
};

using Changes = snapshot::ChangedPages<kChunkPages>;

size_t fingerprints_of(Address chunk) {
  return kFingerprintsOffset + store::page_of(chunk) * sizeof(uint64_t);
}

// As if the chunk now held zeros.
Changes read_fingerprints(Address chunk) {
  Changes changed;
  working_file->read_padded(&changed.before, sizeof changed.before, fingerprints_of(chunk));
  return changed;
}

void log_changes(Address chunk, const Changes& changed, std::span<const Page, kChunkPages> pages) {
  if (!changed.any()) return;
  const long result = working_file->write_at(&changed.now, sizeof changed.now, fingerprints_of(chunk));
  if (result != 0) redo_log().fail(result);
  const PageIndex first = store::page_of(chunk);
  FrozenChunk view(chunk, pages);
  for (PageIndex part = 0; part < kChunkPages; part += store::kDiscardPages) {
    const bool is_empty = changed.are_zero(part, store::kDiscardPages);
    if (is_empty && !changed.were_zero(part, store::kDiscardPages)) {
      unreserve_image(first + part, store::kDiscardPages);
      group.logger.add_discard(first + part, store::kDiscardPages);
    }
    for (PageIndex page = part; page < part + store::kDiscardPages && !is_empty; ++page) {
      if (!changed.contains(page)) continue;
      view.inspect(page);
      reserve_image(first + page);
      group.logger.add_page(first + page, pages[page]);
    }
  }
}

void log_chunks() {
  group.pages.resize(kChunkPages);
  const std::span<Page, kChunkPages> pages(group.pages.begin(), kChunkPages);
  TractSurvey survey;
  for (const Address chunk : group.frozen) {
    Changes changed = read_fingerprints(chunk);
    // Gigabytes that were reserved and never written may all count as dirty.
    if (read_frozen(chunk, pages, changed.were_zero())) changed.find(pages);
    survey.add(chunk, kChunkPages - std::ranges::count(changed.now, 0), changed.any());
    log_changes(chunk, changed, pages);
  }
  // What was wiped and freed must leave a store that lasts. Otherwise the holes would only break up the
  // image.
  for (const Address chunk : group.vacant) {
    if (!options.temporary) log_changes(chunk, read_fingerprints(chunk), pages);
  }
  group.frozen.clear();
  group.vacant.clear();
}

void log_snapshot(config::Counters& counters) {
  group.logger.begin(redo_log(), group.last_region + 1, emulate_latency);
  log_chunks();
  if (group.logger.is_empty()) return;
  group.logger.end();
  ++group.last_region;
  counters.add(Counter::kLogPages, group.logger.tally().pages);
  counters.add(Counter::kLogBytes, group.logger.tally().bytes);
}

bool snapshot_stopped_world(uint64_t request, config::Counters& counters) {
  if (is_snapshot_held_up()) return false;
  group.is_logging = true;
  group.destructions_at_snapshot = extent_tables.destructions;
  write_observers.notify(&WriteObserver::taking_snapshot);
  freeze_chunks(group.frozen, group.vacant);
  end_epoch();
  write_observers.notify(&WriteObserver::snapshot_taken);
  group.snapshotted = request;
  if (!is_protecting()) log_snapshot(counters);
  return true;
}

bool is_unanswered(uint64_t request) { return request > std::max(group.served, group.refused); }

// Threads outside regions keep running meanwhile, since one inside may be waiting for them. If it is waiting
// for one that is held back, this times out and lets go.
bool take_snapshot(uint64_t request, Occasion occasion, config::Counters& counters) {
  if (request >= group.made_in_stop && is_unanswered(group.made_in_stop))
    return snapshot_stopped_world(request, counters);
  set_holding_back(Hold::kForCommit, true);
  bool taken = false;
  const Duration deadline = os::now() + group.gather;
  for (Duration pause = 10us; !taken && os::now() < deadline && group.made_in_stop <= request;
       pause = std::min<Duration>(2 * pause, 1ms)) {
    if (is_snapshot_held_up()) {
      os::sleep_for(pause);
      continue;
    }
    const process::WorldStop stop(process::Caller::kBackgroundThread, kLongestGather);
    if (occasion == Occasion::kTimer && are_commits_held()) break;
    taken = stop.complete() && snapshot_stopped_world(request, counters);
  }
  set_holding_back(Hold::kForCommit, false);
  return taken;
}

// For the flusher. Makes one attempt, and returns whether it has nothing left to commit.
bool try_group_commit(config::Counters& counters, Occasion occasion) {
  const Duration start = os::now();
  const uint64_t request = group.requested;
  if (any_chunk_dirty() && redo_log().error() == 0) {
    if (!take_snapshot(request, occasion, counters)) {
      group.gather = std::min(2 * group.gather, kLongestGather);
      group.refused = request;
      group.news.notify();
      return false;
    }
    log_snapshot(counters);
    counters.add(Counter::kCommits);
    // The program is exiting, and nobody must be told that this is durable.
    if (redo_log().sync() == -ECANCELED) os::sleep_for_ever();
    if (redo_log().error() == 0) note_epochs_durable();
  }
  trim_saved_chunks();
  group.gather = std::max(group.gather / 2, kShortestGather);
  if (redo_log().error() == 0) note_caught_up(start);
  group.is_logging = false;
  group.served = request;
  group.news.notify();
  return true;
}

}  // namespace

// The flusher appends group commits, so on persistent memory it needs the log's mapping.
Duration SharedPolicy::start_flushing() const {
  if (const long result = redo_log().on_pmem() ? redo_log().map() : 0; result != 0) redo_log().fail(result);
  return kShortestCommitInterval;
}

// A group commit costs in proportion to what is dirty.
bool SharedPolicy::make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const {
  const Duration start = os::now();
  const Occasion occasion = is_commit_wanted() ? Occasion::kRequest : Occasion::kTimer;
  const size_t dirty = count_dirty_chunks();
  const bool is_affordable = scheduler.time_until_due(os::now(), group.chunk_cost.of(dirty)) <= 0ns;
  if (occasion == Occasion::kTimer && (are_commits_held() || !is_affordable || start < group.next_attempt))
    return false;
  // The heap may have grown.
  if (redo_log().size() + 2 * dirty * kChunkSize >= log_limit && !options.has_names)
    log_limit = std::max(log_limit, choose_log_limit());
  const bool is_done = try_group_commit(counters, occasion);
  const Duration end = os::now();
  if (is_done) {
    group.chunk_cost.measure(end - start, dirty);
    scheduler.restart(start_of_interval(start, end));
    return true;
  }
  // The commit is overdue, so it does not wait for another interval.
  group.next_attempt = end + std::min(kRunsPerHold * (end - start), scheduler.interval_for(end - start));
  // Threads that were held back get as long to run before a waiter's next attempt.
  os::sleep_for(std::min<Duration>(end - start, 10ms));
  // The flusher asks again soon if this is put off, and else after an interval, which may be sooner still.
  return scheduler.interval_for(end - start) < kShortestCommitInterval;
}

bool SharedPolicy::is_behind() const { return any_chunk_dirty() || group.is_logging; }

bool SharedPolicy::is_commit_wanted() const {
  return (group.waiters != 0 && group.requested > group.served) ||
         is_unanswered(std::max(group.unattended, group.made_in_stop));
}

long SharedPolicy::commit_on_flusher(config::Counters& counters, bool (* /*log*/)()) const {
  return try_group_commit(counters, Occasion::kRequest) ? redo_log().error() : -EBUSY;
}

void SharedPolicy::written_outside(SegmentId segment) const {
  for_each_extent(segment, {0, store::kLargestSegment}, [](ExtentIndex extent, ByteRange /*part*/) {
    mark_dirty_for_others(store::range_of_extent(extent));
  });
}

long SharedPolicy::log_finished_work(Duration patience) const {
  const Timed timed;
  ++group.waiters;
  const uint64_t request = ++group.requested;
  wake_flusher();
  // Only regions make it give up. A slow disk does not.
  const auto is_served = [&] { return group.served >= request; };
  while (!wait_at_safepoint(group.news, is_served, patience) &&
         (group.refused < request || group.snapshotted >= request)) {
  }
  --group.waiters;
  return redo_log().error() != 0 || is_served() ? redo_log().error() : -EBUSY;
}

long SharedPolicy::sync() const {
  const long result = log_finished_work(kSyncPatience);
  if (result == -EBUSY) report_giving_up(std::nullopt);
  return result;
}

void SharedPolicy::ask_for_commit() const {
  os::raise_to(group.unattended, ++group.requested);
  wake_flusher();
}

// The flusher must see the request as made in a stop before it sees the request.
void SharedPolicy::commit_stopped_world() const {
  const Timed timed;
  group.made_in_stop = group.requested + 1;
  const uint64_t request = ++group.requested;
  wake_flusher();
  group.news.wait_until([&] { return !is_unanswered(request); });
}

}  // namespace nv::commit

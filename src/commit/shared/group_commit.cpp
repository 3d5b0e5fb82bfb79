#include "commit/shared/group_commit.h"

#include "commit/disk_space.h"
#include "commit/files/file_keeping.h"
#include "commit/files/unlocked_files.h"
#include "commit/flusher.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/shared/frozen_view.h"
#include "commit/shared/shared_pages.h"
#include "commit/shared/writers.h"
#include "commit/working_copy.h"
#include "os/atomic.h"
#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::commit {
namespace {

constexpr Duration kShortestGather = 2ms;
constexpr Duration kLongestGather = 128ms;
constexpr Duration kCommitPatience = 1s;
constexpr size_t kGroupRecordSize = 192 * kKiB;
static_assert(kGroupRecordSize + store::kMaxChangeSize <= store::LogWriter::kMaxChangesSize);

// Requests are numbered. A snapshot serves those that were made before it.
constinit std::atomic<uint64_t> requested{0};
constinit std::atomic<uint64_t> snapshotted{0};
constinit std::atomic<uint64_t> served{0};
constinit std::atomic<uint64_t> refused{0};
// The latest that nobody waits for, and the latest whose thread has stopped the world for it.
constinit std::atomic<uint64_t> unattended{0};
constinit std::atomic<uint64_t> made_in_stop{0};
constinit std::atomic<uint32_t> waiters{0};
constinit os::Event news;

// The flusher's own.
struct Committer {
  Duration gather = kShortestGather;
  store::RegionId region = 0;
  bool region_open = false;
  os::Array<Address> frozen;
  os::Array<Page> pages;
  os::Array<std::byte> changes;
};
constinit Committer committer;

void flush(store::RecordKind kind, config::Counters& counters) {
  const std::span<const std::byte> changes(committer.changes.begin(), committer.changes.size());
  if (changes.empty() && !committer.region_open) return;
  if (!committer.region_open) ++committer.region;
  committer.region_open = kind == store::RecordKind::kChanges;
  const store::Payload payload{changes, store::checksum(changes), store::Reach::kDescriptor};
  emulate_latency(sizeof(store::Record) + changes.size());
  const os::Locked locked(redo_log());
  counters.add(Counter::kLogBytes, redo_log().append(kind, {&committer.region, 1}, payload));
  committer.changes.clear();
}

void add_page(PageIndex index, const Page& page, config::Counters& counters) {
  if (committer.changes.size() >= kGroupRecordSize) flush(store::RecordKind::kChanges, counters);
  counters.add(Counter::kLogPages);
  reserve_image(index);
  store::ByteMasks every_byte;
  every_byte.fill(~uint64_t{0});
  const size_t size =
      store::encode_write(committer.changes.end(), index, page, ~uint64_t{0}, every_byte).size;
  committer.changes.resize(committer.changes.size() + size);
}

void add_discard(PageIndex first, config::Counters& counters) {
  if (committer.changes.size() >= kGroupRecordSize) flush(store::RecordKind::kChanges, counters);
  unreserve_image(first, store::kDiscardPages);
  const store::Change change{first, sizeof change, store::ChangeKind::kDiscard, store::kDiscardPages};
  std::memcpy(committer.changes.end(), &change, sizeof change);
  committer.changes.resize(committer.changes.size() + sizeof change);
}

// A page has changed if its checksum has. Keeping the old contents to compare with would double the memory.
void log_chunk(Address chunk, config::Counters& counters) {
  const std::span<Page, kChunkPages> pages(committer.pages.begin(), kChunkPages);
  const PageIndex first = store::page_of(chunk);
  const size_t offset = kFingerprintsOffset + first * sizeof(uint64_t);
  std::array<uint64_t, kChunkPages> old{};
  std::array<uint64_t, kChunkPages> now{};
  working_file->read_padded(&old, sizeof old, offset);
  // Gigabytes that were reserved and never written may all count as dirty.
  if (!read_frozen(chunk, pages, os::is_zero(&old, sizeof old))) return;
  std::ranges::transform(pages, now.begin(), store::page_checksum);
  if (old == now) return;
  if (const long result = working_file->write_at(&now, sizeof now, offset); result != 0)
    redo_log().fail(result);
  FrozenChunk view(chunk, pages);
  for (size_t group = 0; group < kChunkPages; group += store::kDiscardPages) {
    const auto is_empty = [&](const auto& sums) {
      return os::is_zero(&sums[group], store::kDiscardPages * sizeof sums[0]);
    };
    if (is_empty(now) && !is_empty(old)) add_discard(first + group, counters);
    for (size_t page = group; page < group + store::kDiscardPages && !is_empty(now); ++page) {
      if (now[page] == old[page]) continue;
      view.inspect(page);
      add_page(first + page, pages[page], counters);
    }
  }
}

void log_snapshot(config::Counters& counters) {
  committer.pages.resize(kChunkPages);
  committer.changes.reserve(kGroupRecordSize + store::kMaxChangeSize);
  for (const Address chunk : committer.frozen) log_chunk(chunk, counters);
  committer.frozen.clear();
  flush(store::RecordKind::kRegionEnd, counters);
}

bool snapshot_stopped_world(uint64_t request, config::Counters& counters) {
  if (is_snapshot_held_up()) return false;
  note_snapshot();
  FrozenChunk::note_snapshot();
  freeze_chunks(committer.frozen);
  end_epoch();
  accept_unlocked_writes(store::Reach::kDescriptor);
  snapshotted = request;
  if (!is_protecting()) log_snapshot(counters);
  return true;
}

bool is_unanswered(uint64_t request) { return request > std::max(served, refused); }

// Threads outside regions keep running meanwhile, since one inside may be waiting for them. If it is waiting
// for one that is held back, this times out and lets go.
bool take_snapshot(uint64_t request, Occasion occasion, config::Counters& counters) {
  if (request >= made_in_stop && is_unanswered(made_in_stop))
    return snapshot_stopped_world(request, counters);
  set_holding_back(Hold::kForCommit, true);
  bool taken = false;
  const Duration deadline = os::now() + committer.gather;
  for (Duration pause = 10us; !taken && os::now() < deadline && made_in_stop <= request;
       pause = std::min<Duration>(2 * pause, 1ms)) {
    if (is_snapshot_held_up()) {
      os::sleep_for(pause);
      continue;
    }
    const process::WorldStop stop(process::Caller::kBackgroundThread, kLongestGather);
    if (occasion == Occasion::kTimer && commits_only_on_request()) break;
    taken = stop.complete() && snapshot_stopped_world(request, counters);
  }
  set_holding_back(Hold::kForCommit, false);
  return taken;
}

}  // namespace

bool group_commit_wanted() {
  return (waiters != 0 && requested > served) || is_unanswered(std::max(unattended, made_in_stop));
}

bool try_group_commit(config::Counters& counters, Occasion occasion) {
  const Duration start = os::now();
  const uint64_t request = requested;
  if (any_chunk_dirty() && redo_log().error() == 0) {
    if (!take_snapshot(request, occasion, counters)) {
      committer.gather = std::min(2 * committer.gather, kLongestGather);
      refused = request;
      news.notify();
      return false;
    }
    log_snapshot(counters);
    counters.add(Counter::kCommits);
    // The program is exiting, and nobody must be told that this is durable.
    if (redo_log().sync() == -ECANCELED) os::sleep_for_ever();
    if (redo_log().error() == 0) note_epochs_durable();
  }
  committer.gather = std::max(committer.gather / 2, kShortestGather);
  note_caught_up(redo_log().error() == 0, start);
  served = request;
  news.notify();
  return true;
}

long try_to_commit(Duration patience) {
  const Timed timed;
  ++waiters;
  const uint64_t request = ++requested;
  wake_flusher();
  // Only regions make it give up. A slow disk does not.
  const auto is_served = [&] { return served >= request; };
  while (!wait_at_safepoint(news, is_served, patience) && (refused < request || snapshotted >= request)) {
  }
  --waiters;
  return redo_log().error() != 0 || is_served() ? redo_log().error() : -EBUSY;
}

long commit_and_wait() {
  const long result = try_to_commit(kCommitPatience);
  if (result == -EBUSY) report_giving_up(std::nullopt);
  return result;
}

void ask_for_commit() {
  os::raise_to(unattended, ++requested);
  wake_flusher();
}

// The flusher must see the request as made in a stop before it sees the request.
void commit_stopped_world() {
  const Timed timed;
  made_in_stop = requested + 1;
  const uint64_t request = ++requested;
  wake_flusher();
  news.wait_until([&] { return !is_unanswered(request); });
}

void reset_group_commits() {
  committer = {};
  waiters = 0;
  unattended = made_in_stop = 0;
  reset_writers();
  std::construct_at(&news);
}

}  // namespace nv::commit

#include "commit/regions/watch.h"

#include <fcntl.h>

#include "commit/gaps.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/region_log.h"
#include "commit/regions/regions.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "os/loading/symbols.h"

namespace nv::commit {
namespace {

using process::ThreadIndex;

constexpr Duration kPeriod = 50ms;
// A younger region is not to blame for a wait, and others may wait this long for an older one in silence.
constexpr Duration kYoung = 500ms;
constexpr Duration kLongestSilence = 30s;

// A region, as last seen. Times are 0 for none.
struct Sighting {
  pid_t thread;
  uint64_t regions_before;
  const void* lock;
  Duration since;
  Duration awaited_since;
  bool reported;
};

struct Watch {
  os::Lock lock;
  std::atomic<Duration> caught_up_at{};
  Duration next_look{};
  uint64_t seen_progress{};
  store::Status published{};
  // One lock that is always held too long gets one warning.
  std::array<const void*, 16> reported_locks{};
  size_t reports = 0;
  Duration reported_abandonment{};
  std::array<Sighting, process::kMaxThreads> sightings{};

  // A sighting names its thread, so an old one does no harm.
  void forget() {
    lock.reset();
    next_look = reported_abandonment = {};
    published = {};
    reports = 0;
  }
};
NV_SHARED_STATE(Watch, watch, /*fork=*/&Watch::forget, /*resume=*/os::kKept);

bool has_undurable_commits() { return redo_log().error() != 0 || page_policy->is_behind(); }

// Threads that log for themselves read no clock, so the log's growth stands for their commits.
void look_for_gap() {
  const uint64_t progress = redo_log().progress();
  const bool has_grown = std::exchange(watch.seen_progress, progress) != progress;
  const bool is_safe = page_policy->logs_releases ? has_grown : !has_undurable_commits();
  is_safe ? start_gap() : extend_gap();
}

// Returns the thread with the oldest region.
std::optional<ThreadIndex> look(Duration now) {
  std::optional<ThreadIndex> oldest;
  // A snapshot waits for every region.
  const bool all_are_awaited = !page_policy->logs_releases && has_undurable_commits();
  for (const process::Thread& thread : process::all_threads()) {
    const ThreadIndex index = thread.index();
    Sighting& sighting = watch.sightings[index];
    const uint64_t regions = thread.counters[Counter::kRegions];
    const bool awaited = dependence.waiting_bytes(index) != 0;
    if (!awaited && !is_in_region(thread)) {
      if (sighting.since != 0ns) sighting = {};
      continue;
    }
    if (sighting.thread != thread.pid || sighting.regions_before != regions)
      sighting = {thread.pid, regions, nullptr, now, 0ns, false};
    sighting.lock = first_lock_of(thread);
    if ((awaited || all_are_awaited) && sighting.awaited_since == 0ns) sighting.awaited_since = now;
    if (!oldest || sighting.since < watch.sightings[*oldest].since) oldest = index;
  }
  return oldest;
}

// With times of the monotonic clock.
store::Status take_status(Duration now) {
  const std::optional<ThreadIndex> oldest = look(now);
  Duration behind = has_undurable_commits() ? watch.caught_up_at.load() : os::kForever;
  for (const Sighting& sighting : std::span(watch.sightings).first(process::all_threads().size())) {
    if (sighting.awaited_since != 0ns) behind = std::min(behind, sighting.awaited_since);
  }
  if (const Duration since = abandoned.since; since != 0ns) behind = std::min(behind, since);
  const Sighting region = oldest ? watch.sightings[*oldest] : Sighting{};
  return {0,
          static_cast<uint64_t>(behind == os::kForever ? 0 : behind.count()),
          static_cast<uint64_t>(region.since.count()),
          address_of(region.lock),
          static_cast<uint32_t>(region.thread),
          static_cast<int32_t>(-redo_log().error())};
}

void describe_thread(pid_t thread, os::Text& text) {
  char name[17] = {};
  os::File file;
  if (file.open(os::Text::of("/proc/", thread, "/comm").c_str(), O_RDONLY) == 0)
    file.read_at(name, sizeof name - 1, 0);
  std::string_view line = &name[0];
  text.add("thread ", thread, " (", os::take_until(line, '\n'), ")");
}

void describe_lock(const void* object, os::Text& text) {
  const Address lock = address_of(object);
  text.add("the lock at ", os::Hex{lock});
  if (os::Text place; space.contains(lock) ? observers.any(&Observer::describe, lock, place)
                                           : os::describe_global(lock, place))
    text.add(" (", place, ")");
}

void describe_region(const Sighting& sighting, os::Text& text) {
  describe_thread(sighting.thread, text);
  if (sighting.lock == nullptr) return void(text.add(" has been in a region without a lock"));
  describe_lock(sighting.lock, text.add(" has held "));
}

void report(Sighting& sighting, Duration now, const char* consequence) {
  if (sighting.since == 0ns || now - sighting.since < kYoung || std::exchange(sighting.reported, true))
    return;
  const std::span known = std::span(watch.reported_locks).first(watch.reports);
  if (known.size() == watch.reported_locks.size() || std::ranges::count(known, sighting.lock) != 0) return;
  watch.reported_locks[watch.reports++] = sighting.lock;
  os::Text text;
  describe_region(sighting, text);
  os::warn(text, " for ", (now - sighting.since) / 1ms, " ms. ", consequence);
}

void report_abandoned_update(Duration now) {
  const Duration since = abandoned.since;
  if (since == 0ns || now - since < kLongestSilence ||
      std::exchange(watch.reported_abandonment, since) == since)
    return;
  os::Text text;
  describe_abandoned_update(text);
  os::warn(text, ". A crash would lose the work that waits for it");
}

}  // namespace

void start_watch() {
  watch.caught_up_at = os::now();
  extend_gap();
}

void note_caught_up(Duration start) {
  watch.caught_up_at = start;
  if (!page_policy->logs_releases) end_gap(start);
}

void keep_watch() {
  const Duration now = os::now();
  if (now < watch.next_look) return;
  const os::Locked locked(watch.lock);
  watch.next_look = now + kPeriod;
  if (!has_undurable_commits()) watch.caught_up_at = now;
  look_for_gap();
  store::Status status = take_status(now);
  for (ThreadIndex index = 0; index < process::all_threads().size(); ++index) {
    Sighting& sighting = watch.sightings[index];
    if (sighting.awaited_since == 0ns) continue;
    if (dependence.waiting_bytes(index) > log_limit) {
      report(sighting, now,
             "More commits depend on its region than the log should hold, and a crash would lose them");
    } else if (now - sighting.awaited_since >= kLongestSilence) {
      report(sighting, now,
             "Other threads' work waits for its region to end, and a crash would lose that work");
    }
  }
  report_abandoned_update(now);
  if (std::exchange(watch.published, status) == status) return;
  const uint64_t offset = (os::read_clock(CLOCK_REALTIME) - now).count();
  for (uint64_t* time : {&status.behind_since, &status.region_since}) *time += *time != 0 ? offset : 0;
  the_store->publish(status);
}

void report_giving_up(std::optional<ThreadIndex> thread) {
  if (options.temporary) return;
  process::in_runtime([&] {
    const os::Locked locked(watch.lock);
    const Duration now = os::now();
    const std::optional<ThreadIndex> oldest = look(now);
    if (thread || oldest)
      report(watch.sightings[thread ? *thread : *oldest], now,
             "Another thread has given up waiting for its own work to become durable");
  });
}

void describe_region_of(const process::Thread& thread, os::Text& text) {
  describe_thread(thread.pid, text);
  const void* lock = first_lock_of(thread);
  if (lock == nullptr) return void(text.add(" is in a region without a lock"));
  describe_lock(lock, text.add(" holds "));
}

Health health() {
  if (substitute != nullptr) return substitute->health();
  if (!has_log()) return {0ns, 0ns, 0, nullptr, 0, store_directory().free_space(), 0};
  const os::Locked locked(watch.lock);
  const Duration now = os::now();
  const store::Status status = take_status(now);
  const auto age = [&](uint64_t since) { return since == 0 ? 0ns : now - Duration(since); };
  return {age(status.behind_since),
          age(status.region_since),
          static_cast<pid_t>(status.region_thread),
          at(status.region_lock),
          redo_log().size() + the_store->directory().superblock().pending_size,
          the_store->directory().free_space(),
          status.error};
}

}  // namespace nv::commit

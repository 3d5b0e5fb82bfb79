#include "features/spaces/attachments.h"

#include "commit/segments/segments.h"
#include "os/cpu.h"
#include "os/random.h"
#include "process/safepoint.h"

namespace nv::spaces {
namespace {

// The counters of two CPUs may differ a little.
uint64_t cycles_since(uint64_t start) { return std::max(os::cycles(), start) - start; }

double in_nanoseconds(uint64_t cycles) { return static_cast<double>(cycles) / os::cycles_per_nanosecond(); }

}  // namespace

void begin_exposure(Exposure& exposure) {
  exposure.since = os::cycles();
  exposure.due.store(exposure.bound != 0 ? exposure.since + exposure.bound : 0, std::memory_order_relaxed);
  ++exposure.windows;
}

void end_exposure(Exposure& exposure) {
  const uint64_t length = cycles_since(std::exchange(exposure.since, 0));
  exposure.attached += length;
  exposure.longest = std::max(exposure.longest, length);
  if (exposure.due.exchange(0) != 0) pools.window_closed.notify();
}

void set_bound(Pool& pool, Duration bound) {
  const auto cycles = static_cast<uint64_t>(static_cast<double>(bound.count()) * os::cycles_per_nanosecond());
  const os::Locked locked(pools.lock);
  Exposure& exposure = pool.exposure;
  exposure.bound = bound != 0ns ? std::max<uint64_t>(cycles, 1) : 0;
  exposure.due = exposure.bound != 0 && exposure.since != 0 ? exposure.since + exposure.bound : 0;
}

bool is_overdue(const Exposure& exposure) {
  const uint64_t due = exposure.due.load(std::memory_order_relaxed);
  return due != 0 && os::cycles() >= due;
}

// A holder may be waiting for this thread. So it gives up, and the others then run for as long as it has
// waited.
void await_end_of_overdue_window(Pool& pool) {
  Exposure& exposure = pool.exposure;
  uint64_t due = exposure.due;
  if (!is_overdue(exposure)) return;
  const auto patience =
      std::max<Duration>(Duration(static_cast<int64_t>(in_nanoseconds(exposure.bound))), 1ms);
  const uint64_t start = os::cycles();
  {
    const process::Blocked blocked;
    if (pools.window_closed.wait_until([&] { return exposure.due != due; }, patience)) return;
  }
  const os::Locked locked(pools.lock);
  if (exposure.due.compare_exchange_strong(due, os::cycles() + cycles_since(start))) ++exposure.overruns;
}

ExposureReport report_exposure(const Pool& pool) {
  const Exposure& exposure = pool.exposure;
  const uint64_t open = exposure.since != 0 ? cycles_since(exposure.since) : 0;
  const uint64_t attached = exposure.attached + open;
  const uint64_t all = std::max({cycles_since(exposure.first_opened), attached, uint64_t{1}});
  const size_t alignment = commit::segment_alignment(pool.total_size());
  const size_t size = align_up(pool.total_size(), alignment);
  // Rounded to the nearest, since the zone's end takes away a few places.
  const size_t places = os::count_places(zone_for_attaching(), size, alignment);
  return {in_nanoseconds(attached) / 1e9,
          static_cast<double>(attached) / static_cast<double>(all),
          in_nanoseconds(std::max(exposure.longest, open)) / 1e9,
          exposure.windows,
          exposure.overruns,
          static_cast<int>(std::bit_width(places + places / 2)) - 1};
}

void add_exposures(os::Json& json) {
  os::ScopedArray<const Pool*> opened;
  for (SegmentId segment = 1; segment <= pools.highest; ++segment) {
    if (pools.table[segment].exposure.first_opened != 0) opened.push_back(&pools.table[segment]);
  }
  if (opened.size() == 0) return;
  json.add_objects("pools", opened, [&](const Pool* pool) {
    const ExposureReport report = report_exposure(*pool);
    json.add("name", &pool->name[0], "attached_ns", static_cast<uint64_t>(report.attached * 1e9), "share",
             report.share, "longest_ns", static_cast<uint64_t>(report.longest * 1e9), "windows",
             report.windows, "overruns", report.overruns);
  });
}

}  // namespace nv::spaces

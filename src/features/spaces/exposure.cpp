#include "features/spaces/exposure.h"

#include "commit/files/file_segments.h"
#include "os/cpu.h"
#include "os/random.h"
#include "process/safepoint.h"

namespace nv::spaces {
namespace {

constinit os::Event window_closed;

// The counters of two CPUs may differ a little.
uint64_t cycles_since(uint64_t start) { return std::max(os::cycles(), start) - start; }

double in_nanoseconds(uint64_t cycles) { return static_cast<double>(cycles) / os::cycles_per_nanosecond(); }

void add_json_string(os::Text& json, std::string_view text) {
  json.add("\"");
  for (const char& letter : text) {
    const auto code = static_cast<uint8_t>(letter);
    const bool is_plain = code >= ' ' && code < 0x7f && letter != '"' && letter != '\\';
    const char digits[] = {"0123456789abcdef"[code / 16], "0123456789abcdef"[code % 16]};
    is_plain ? json.add(std::string_view(&letter, 1))
             : json.add("\\u00", std::string_view(&digits[0], sizeof digits));
  }
  json.add("\"");
}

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
  if (exposure.due.exchange(0) != 0) window_closed.notify();
}

void set_bound(Pool& pool, Duration bound) {
  const auto cycles = static_cast<uint64_t>(static_cast<double>(bound.count()) * os::cycles_per_nanosecond());
  const os::Locked locked(pool_lock);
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
    if (window_closed.wait_until([&] { return exposure.due != due; }, patience)) return;
  }
  const os::Locked locked(pool_lock);
  if (exposure.due.compare_exchange_strong(due, os::cycles() + cycles_since(start))) ++exposure.overruns;
}

ExposureReport report_exposure(const Pool& pool) {
  const Exposure& exposure = pool.exposure;
  const uint64_t open = exposure.since != 0 ? cycles_since(exposure.since) : 0;
  const uint64_t attached = exposure.attached + open;
  const uint64_t all = std::max({cycles_since(exposure.first_opened), attached, uint64_t{1}});
  const size_t alignment = commit::segment_alignment(pool.extent());
  const size_t size = align_up(pool.extent(), alignment);
  // Rounded to the nearest, since the zone's end takes away a few places.
  const size_t places = os::count_places(commit::zone_for_attaching(), size, alignment);
  return {in_nanoseconds(attached) / 1e9,
          static_cast<double>(attached) / static_cast<double>(all),
          in_nanoseconds(std::max(exposure.longest, open)) / 1e9,
          exposure.windows,
          exposure.overruns,
          static_cast<int>(std::bit_width(places + places / 2)) - 1};
}

long write_exposures(const os::File& file) {
  const auto write = [&](const os::Text& text) {
    return std::min(file.call(SYS_write, text.c_str(), text.view().size()), 0L);
  };
  const auto whole = [](double number) { return static_cast<uint64_t>(number); };
  bool any = false;
  for (SegmentId segment = 1; segment <= highest_pool; ++segment) {
    const Pool& pool = pool_table[segment];
    if (pool.exposure.first_opened == 0) continue;
    const ExposureReport report = report_exposure(pool);
    os::Text json = os::Text::of(std::exchange(any, true) ? ", " : ", \"pools\": [", "{\"name\": ");
    add_json_string(json, &pool.name[0]);
    json.add(", \"attached_ns\": ", whole(report.attached * 1e9), ", \"share\": ", whole(report.share * 1e6),
             "e-6, \"longest_ns\": ", whole(report.longest * 1e9), ", \"windows\": ", report.windows,
             ", \"overruns\": ", report.overruns, "}");
    if (const long result = write(json); result != 0) return result;
  }
  return any ? write(os::Text::of("]")) : 0;
}

}  // namespace nv::spaces

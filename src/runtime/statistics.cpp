#include "runtime/statistics.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "commit/commit.h"
#include "commit/gaps.h"
#include "os/files/file.h"
#include "os/loading/symbols.h"
#include "process/process.h"
#include "process/stores/stores.h"
#include "runtime/feature.h"

namespace nv::runtime {
namespace {

struct Statistics {
  const Plan* plan;  // Null unless they were asked for.
  pid_t starter;
  Duration modified_at_start;
};
NV_SHARED_STATE(Statistics, statistics, /*fork=*/os::kKept, /*resume=*/os::kKept);

Duration modified(const os::Text& path) {
  struct stat status {};
  return os::sys(SYS_stat, path.c_str(), &status) == 0 ? os::to_duration(status.st_mtim) : 0ns;
}

void add_counters(os::Json& json) {
  config::Counters total;
  total.add(config::Counter::kThreads);
  commit::sum_counters(total);
  for (size_t i = 0; i < std::size(config::kCounterNames); ++i)
    json.add(config::kCounterNames[i], total[static_cast<config::Counter>(i)]);
}

void add_store_sites(os::Json& json) {
  std::array<process::CostlySite, 10> room{};
  json.add_objects("store_sites", process::find_costliest_sites(room), [&](process::CostlySite site) {
    const os::CodePlace place = os::locate_code(site.address);
    const auto symbol = place.offset ? std::optional(place.function.view()) : std::nullopt;
    json.add("faults", site.faults, "symbol", symbol, "offset", place.offset, "object", place.object,
             "address", os::Text::of(os::Hex{place.address}).view());
  });
}

}  // namespace

void plan_statistics(const Plan& plan) {
  commit::start_gap();
  if (!plan.settings.stats.empty())
    statistics = {&plan, process::program_pid(), modified(plan.settings.stats)};
}

void write_statistics() {
  if (statistics.plan == nullptr || statistics.plan->settings.stats.empty()) return;
  const os::Text& path = statistics.plan->settings.stats;
  // A shell or other wrapper leaves the figures of the program that it ran.
  if (!process::awake &&
      (process::program_pid() != statistics.starter || modified(path) != statistics.modified_at_start))
    return;
  os::Json json;
  if (statistics.plan->keeps_all_memory) {
    json.add("pages", "shared", "medium", "file");
  } else {
    json.add("pages", commit::planned_policy().name, "medium", commit::medium_name());
  }
  json.add("simd", commit::simd_name());
  add_counters(json);
  json.add("longest_gap_ns", commit::longest_gap().count());
  add_store_sites(json);
  for (Feature* feature : features()) feature->add_statistics(json);
  const std::string_view text = json.finish();
  os::File file;
  long result = file.open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (result == 0) result = file.call(SYS_write, text.data(), text.size());
  if (os::failed(result)) os::warn("cannot write the statistics to ", path, ": ", os::Errno{result});
}

}  // namespace nv::runtime

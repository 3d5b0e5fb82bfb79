#include "api/statistics.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "commit/commit.h"
#include "features/spaces/exposure.h"
#include "os/files/file.h"
#include "process/process.h"

namespace nv::api {
namespace {

constinit const os::Text* path = nullptr;
constinit pid_t starter = 0;
constinit Duration modified_at_start{};

Duration modified() {
  struct stat status {};
  return os::sys(SYS_stat, path->c_str(), &status) == 0 ? os::to_duration(status.st_mtim) : 0ns;
}

}  // namespace

void plan_statistics(const config::Settings& settings) {
  if (settings.stats.empty()) return;
  path = &settings.stats;
  starter = process::program_pid();
  modified_at_start = modified();
}

void write_statistics() {
  if (path == nullptr || path->empty()) return;
  // A shell or other wrapper leaves the figures of the program that it ran.
  if (!process::awake && (process::program_pid() != starter || modified() != modified_at_start)) return;
  config::Counters total;
  total.add(config::Counter::kThreads);
  commit::sum_counters(total);
  os::Text json = os::Text::of("{\"pages\": \"", commit::policy_name(), "\", \"medium\": \"",
                               commit::medium_name(), "\", \"simd\": \"", commit::simd_name(), "\"");
  total.describe(json);
  os::File file;
  long result = file.open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (result == 0) result = file.call(SYS_write, json.c_str(), json.view().size());
  if (!os::failed(result)) result = spaces::write_exposures(file);
  if (!os::failed(result)) result = file.call(SYS_write, "}\n", 2);
  if (os::failed(result)) os::warn("cannot write the statistics to ", *path, ": ", os::Errno{result});
}

}  // namespace nv::api

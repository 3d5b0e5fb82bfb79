#include "api/mapped_files.h"

#include <cstdlib>

#include "api/runtime.h"
#include "api/setting_checks.h"
#include "config/environment.h"
#include "features/files/files.h"

namespace nv::api {
namespace {

// The store opens at the first mapping, so that it belongs to the process that has a use for it.
class FileHost final : public files::Host {
  void recover_store() override { recover_files(); }
  bool attach_store() override {
    need_store();
    return own_store();
  }
};
constinit FileHost file_host;

}  // namespace

void plan_mapped_files(const config::Settings& settings, const Program& program) {
  if (settings.persist != config::Persist::kNamed) {
    os::fatal("NVTHREADS_FILES cannot be combined with NVTHREADS_PERSIST=",
              settings.persist == config::Persist::kHeap ? "heap" : "none");
  }
  if (program.uses_views || settings.views != config::Views::kOff)
    os::fatal("NVTHREADS_FILES cannot be combined with memory views");
  if (program.is_checked) os::fatal("NVTHREADS_FILES cannot be combined with the checked build");
  files::start(file_host, settings, program.uses_api);
  if (was_given_as_flag("files")) files::expect_mapping();
}

void watch_mapped_files() {
  // The later programs of a script must not discard what its earlier ones have left in their common store.
  if (files::prepare_store() && std::getenv("NVTHREADS_STORE") != nullptr)
    config::remove_variables({"NVTHREADS_FRESH"});
  run_now_and_in_children([] { need_threads(), files::watch_calls(); });
}

}  // namespace nv::api

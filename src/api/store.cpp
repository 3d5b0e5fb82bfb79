// The API's functions that open, watch and take snapshots of the store.
#include "api/entry.h"
#include "commit/commit.h"
#include "commit/named_snapshots.h"
#include "commit/source.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using api::fail;

namespace {

NV_SHARED_STATE(store::Error, last_error, /*fork=*/os::kKept, /*resume=*/os::kKept);

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

bool take_snapshot(const char* name, store::Error& error) {
  if (name == nullptr) return error.set(EINVAL, "a snapshot needs a name");
  runtime::need_store();
  if (commit::only_reads()) return error.set(EROFS, "a program that only reads cannot take a snapshot");
  if (runtime::state.plan.persist() == config::Persist::kNone)
    return error.set(ENOTSUP, "there is no store to take a snapshot of, with NVTHREADS_PERSIST=none");
  if (nvsync() != 0) return error.set(errno, "cannot sync for a snapshot: ", os::Errno{errno});
  return api::with_store([&] { return commit::take_named_snapshot(name, error); });
}

}  // namespace

int nvopen(const char* store) {
  if (store != nullptr && store[0] == '\0') {
    last_error.set(EINVAL, "the store's path is empty");
    return fail(EINVAL, -1);
  }
  return runtime::open_store(store, last_error) ? 0 : fail(last_error.code, -1);
}

int nvsnapshot(const char* name) {
  store::Error error;
  if (take_snapshot(name, error)) return 0;
  last_error = error;
  return fail(error.code, -1);
}

const char* nverror() { return last_error.message.c_str(); }

bool nvcrashed() { return api::with_store(runtime::store_had_crashed); }

extern "C" [[gnu::visibility("default")]] bool isCrashed() { return nvcrashed(); }

bool nvreadonly() {
  runtime::start();
  return commit::only_reads();
}

int nvstats(struct nvstats* stats) {
  if (stats == nullptr) return fail(EINVAL, -1);
  if (runtime::is_detached()) return fail(EPERM, -1);
  if (!runtime::state.store_is_ready) return fail(ENOENT, -1);
  commit::Health health{};
  process::in_runtime([&] { health = commit::health(); });
  *stats = {in_seconds(health.lag), in_seconds(health.region_age),
            health.region_lock,     health.region_thread,
            health.error,           health.log_size,
            health.free_space,      {}};
  return 0;
}

// The one function of nvthreads.h that only readers have a use for.
#include "api/entry.h"
#include "commit/regions/regions.h"
#include "features/readers/options.h"
#include "features/readers/readers.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

int nvrefresh() {
  if (!nvreadonly()) return 0;
  commit::apply_credits();
  if (commit::is_caller_in_region()) return api::fail(EDEADLK, -1);
  if (!readers::options.snapshot.empty()) return 0;
  if (runtime::is_detached()) return api::fail(EPERM, -1);
  const long result =
      readers::refresh_instead != nullptr ? readers::refresh_instead() : api::with_store(readers::refresh);
  return result < 0 ? api::fail(result, -1) : static_cast<int>(result);
}

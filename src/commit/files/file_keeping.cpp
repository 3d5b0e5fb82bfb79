#include "commit/files/file_keeping.h"

#include "commit/files/unlocked_files.h"

namespace nv::commit {

constinit FileKeeper* file_keeper = nullptr;
NV_PER_THREAD bool wants_region_end = false;

bool is_alone_with_files() { return file_keeper != nullptr && process::all_threads().size() == 1; }

bool commits_only_on_request() { return is_alone_with_files() || has_unlocked_file_writes(); }

void notify_at_region_end() {
  wants_region_end = true;
  self.interest |= process::kReleases;
}

os::Text real_store_path() { return the_store->directory().real_path(); }

}  // namespace nv::commit

#include "features/resume/identity/claim.h"

#include <fcntl.h>

#include "features/resume/job.h"
#include "os/files/file.h"
#include "os/immortal.h"
#include "store/format.h"

namespace nv::resume {
namespace {

NV_SHARED_STATE(os::Immortal<os::File>, claimed_log, /*fork=*/os::kKept, /*resume=*/os::kReset);

// On NFS a flock would cover every byte, and so collide with the store's own lock on the last one: see
// store::tie_to_lease. A file system that has no locks keeps nobody out.
bool try_claim() {
  const struct flock lock { F_WRLCK, SEEK_SET, INT64_MAX - 2, 1, 0 };
  const long result = claimed_log->call(SYS_fcntl, F_OFD_SETLK, &lock);
  return result != -EAGAIN && result != -EACCES;
}

}  // namespace

void claim_job() {
  const os::Text path = os::Text::of(settings->store, "/", store::name_of(store::FileId::kLog));
  if (claimed_log->is_open() || claimed_log->open(path.c_str(), O_RDWR) != 0) return;
  const Duration deadline = os::now() + settings->wait;
  for (; !try_claim(); os::sleep_for(1ms)) {
    if (os::now() >= deadline)
      os::fatal("the store ", settings->store, " is in use by another run of the job");
  }
  // That run may have finished the job meanwhile.
  if (struct stat status{}; claimed_log->call(SYS_fstat, &status) == 0 && status.st_nlink == 0)
    os::fatal("another run has just finished the job in ", settings->store);
}

int copy_claim() { return static_cast<int>(std::max(claimed_log->call(SYS_fcntl, F_DUPFD_CLOEXEC, 0), -1L)); }

void adopt_claim(int descriptor) {
  claimed_log->duplicate(descriptor);
  os::sys(SYS_close, descriptor);
}

}  // namespace nv::resume

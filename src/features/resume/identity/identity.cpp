#include "features/resume/identity/identity.h"

#include <fcntl.h>
#include <unistd.h>

#include "features/resume/descriptors/marks.h"
#include "features/resume/paths.h"
#include "features/resume/status_record.h"
#include "os/files/file.h"
#include "os/immortal.h"
#include "store/checksum.h"
#include "store/format.h"

namespace nv::resume {
namespace {

uint64_t mixed(uint64_t sum, std::string_view text) {
  return store::checksum(std::as_bytes(std::span(text)), sum + 1);
}

std::string_view given_file(int number) {
  const Given* given = find_given(job.inherited, number);
  return given != nullptr && given->kind == Given::kFile ? given->path.view() : "";
}

NV_SHARED_STATE(os::Immortal<os::File>, claimed_log, /*fork=*/os::kKept, /*resume=*/os::kReset);

// On NFS a flock would cover every byte, and so collide with the store's own lock on the last one: see
// store::tie_to_lease. A file system that has no locks keeps nobody out.
bool try_claim() {
  const struct flock lock = lock_on(kClaimedByte, F_WRLCK);
  const long result = claimed_log->call(SYS_fcntl, F_OFD_SETLK, &lock);
  return result != -EAGAIN && result != -EACCES;
}

}  // namespace

// An argument that is a path under the job's directory may move with it.
void identify_job() {
  Identity& identity = job.identity;
  identity.program = portable(resolved(AT_FDCWD, os::Text::of("/proc/self/exe"), true).view());
  if (!options.output.empty()) identity.output = portable(options.output.view());
  identity.task = describe_task();
  const CommandLine command_line;
  for (const std::string_view argument : command_line.arguments()) {
    const os::Text movable = portable(argument);
    identity.command.add(identity.command.empty() ? "" : " ", argument);
    identity.command_sum = mixed(identity.command_sum, movable.full() ? argument : movable.view());
  }
  identity.key = identity.command_sum;
  for (const std::string_view part :
       {identity.program.view(), identity.output.view(), identity.task.view(), given_file(STDIN_FILENO)})
    identity.key = mixed(identity.key, part);
  identity.output_key = mixed(identity.key, given_file(STDOUT_FILENO));
}

void check_identity(const Identity& saved) {
  const Identity& own = job.identity;
  if (own.program.view() != saved.program.view())
    refuse("its program is ", located(saved.program.view()), ", and not ", located(own.program.view()));
  if (own.command_sum != saved.command_sum) refuse("its command line is another: ", saved.command);
  if (own.output.view() != saved.output.view()) {
    refuse("it was started ", saved.output.empty() ? "without --output" : "with --output ",
           located(saved.output.view()));
  }
  if (own.task.view() != saved.task.view()) {
    refuse("it is another task, started with ", saved.task.empty() ? "no task's number" : saved.task.view(),
           "; give each task a store of its own, or none");
  }
}

void claim_job() {
  const os::Text path = os::Text::of(settings->store, "/", store::name_of(store::FileId::kLog));
  if (claimed_log->is_open() || claimed_log->open(path.c_str(), O_RDWR) != 0) return;
  if (!os::poll_until(try_claim, settings->wait))
    os::fatal("the store ", settings->store, " is in use by another run of the job");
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

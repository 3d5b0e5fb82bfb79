#include "features/resume/identity/identity.h"

#include <unistd.h>

#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/command_line.h"
#include "features/resume/identity/variables.h"
#include "features/resume/paths.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

uint64_t mixed(uint64_t sum, std::string_view text) {
  return store::checksum(std::as_bytes(std::span(text)), sum + 1);
}

std::string_view given_file(int number) {
  const Given* given = find_given(job.inherited, number);
  return given != nullptr && given->kind == Given::kFile ? given->path.view() : "";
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

}  // namespace nv::resume

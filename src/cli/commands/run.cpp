// nvthreads run: sets the environment and becomes the program, so its status and signals are the program's
// own.
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/executable.h"
#include "cli/extension.h"
#include "cli/flags.h"

namespace nv::cli {

int become_program(Arguments arguments) {
  const std::string name = arguments[0];
  const std::optional<std::string> path = find_executable(name);
  if (!path) return complain(kNotFound, "cannot run " + name + ": it is not on PATH");
  if (const auto obstacle = obstacle_in(*path))
    return complain(kFailed, "cannot run " + name + ": " + *obstacle);
  if (const auto obstacle = preload_library(*path))
    return complain(kFailed, "cannot run " + name + ": " + *obstacle);
  for (Extension* extension : extensions()) extension->before_running();
  execvp(path->c_str(), arguments.data());
  const int error = errno;
  return complain(error == ENOENT ? kNotFound : kCannotRun,
                  "cannot run " + name + ": " + std::strerror(error));
}

int run(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{}, {}, {}, true})) return *status;
  setenv(config::kRunVariable.data(), std::to_string(flags.settings_given()).c_str(), 1);
  return become_program(flags.program());
}

}  // namespace nv::cli

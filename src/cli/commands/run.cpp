// nvthreads run: sets the environment and becomes the program, so its status and signals are the program's
// own.
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "cli/executable.h"
#include "cli/flags.h"
#include "cli/preloading.h"

namespace nv::cli {
namespace {

// A script may change its directory before it starts the program that has the files.
void anchor_mapped_files() {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error).string() + "/";
  const char* globs = std::getenv("NVTHREADS_FILES");
  if (globs == nullptr || globs[0] == '\0' || error || here.find_first_of(":*?[\\%") != std::string::npos)
    return;
  std::string anchored;
  for (std::string_view rest = globs; !rest.empty();) {
    const std::string_view glob = os::take_until(rest, ':');
    const bool is_relative = glob.find('/') != std::string_view::npos && !glob.starts_with('/');
    anchored.append(anchored.empty() ? "" : ":").append(is_relative ? here : "").append(glob);
  }
  setenv("NVTHREADS_FILES", anchored.c_str(), 1);
  for (const char* variable : {"NVTHREADS_STORE", "NVTHREADS_REPLICA"}) {
    const char* path = std::getenv(variable);
    if (path != nullptr && path[0] != '\0' && path[0] != '/') setenv(variable, (here + path).c_str(), 1);
  }
}

}  // namespace

int become_program(Arguments arguments) {
  const std::string name = arguments[0];
  const std::optional<std::string> path = find_executable(name);
  if (!path) return complain(kNotFound, "cannot run " + name + ": it is not on PATH");
  if (const auto obstacle = obstacle_in(*path))
    return complain(kFailed, "cannot run " + name + ": " + *obstacle);
  if (const auto obstacle = preload_library(*path))
    return complain(kFailed, "cannot run " + name + ": " + *obstacle);
  anchor_mapped_files();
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

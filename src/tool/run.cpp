// nvthreads run: sets the environment and becomes the program, so its status and signals are the program's
// own.
#include <unistd.h>

#include <cstring>

#include "config/settings.h"
#include "tool/executable.h"
#include "tool/tool.h"

namespace nv::tool {
namespace {

// As shells have them.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// Consumes one flag, and its value if that is the next argument.
int apply_flag(Arguments& arguments) {
  std::string_view value = arguments[0];
  arguments = arguments.subspan(1);
  const bool has_value = value.find('=') != std::string_view::npos;
  const std::string flag(os::take_until(value, '='));
  const config::Option* option = flag.starts_with("--") ? config::find_option(flag.substr(2)) : nullptr;
  if (option == nullptr) {
    std::string known;
    for (const config::Option& each : config::options())
      known += (known.empty() ? "--" : ", --") + std::string(each.name);
    return complain(kWrongUsage, "unknown flag " + flag + "; the flags are " + known);
  }
  const std::string_view following = arguments.empty() ? "--" : arguments[0];
  if (!has_value && option->is_switch() && following != "0" && following != "1") {
    value = "1";
  } else if (!has_value) {
    if (following == "--")
      return complain(kWrongUsage, flag + " needs a value: " + std::string(option->values));
    value = following;
    arguments = arguments.subspan(1);
  }
  config::Settings checked;
  if (os::Text reason; !config::apply(*option, flag, value, checked, reason))
    return complain(kWrongUsage, reason.view());
  setenv(option->variable().c_str(), std::string(value).c_str(), 1);
  return kFine;
}

// LD_PRELOAD splits at spaces and colons, and has no quoting. The search path allows spaces.
int preload_library() {
  std::string library = library_path();
  const auto prepend = [](const char* variable, const std::string& item) {
    const char* rest = std::getenv(variable);
    setenv(variable, (rest == nullptr || rest[0] == '\0' ? item : item + ":" + rest).c_str(), 1);
  };
  if (library.find(':') != std::string::npos)
    return complain(kFailed, "cannot preload " + library + ": it has a colon");
  if (library.find(' ') != std::string::npos) {
    prepend("LD_LIBRARY_PATH", library.substr(0, library.rfind('/')));
    library.erase(0, library.rfind('/') + 1);
  }
  prepend("LD_PRELOAD", library);
  return kFine;
}

}  // namespace

int run(Arguments arguments) {
  while (!arguments.empty() && arguments[0][0] == '-') {
    const std::string_view flag = arguments[0];
    if (flag == "--help" || flag == "-h") return print_help();
    if (flag == "--") {
      arguments = arguments.subspan(1);
      break;
    }
    if (const int status = apply_flag(arguments); status != kFine) return status;
  }
  if (arguments.empty())
    return complain(kWrongUsage, "no program was given; usage: nvthreads run [FLAG...] -- PROGRAM");

  const std::string name = arguments[0];
  const std::optional<std::string> path = find_executable(name);
  if (!path) return complain(kNotFound, "cannot run " + name + ": it is not on PATH");
  if (const auto obstacle = obstacle_in(*path))
    return complain(kFailed, "cannot run " + name + ": " + *obstacle);
  if (const int status = preload_library(); status != kFine) return status;
  execvp(path->c_str(), arguments.data());
  const int error = errno;
  return complain(error == ENOENT ? kNotFound : kCannotRun,
                  "cannot run " + name + ": " + std::strerror(error));
}

}  // namespace nv::tool

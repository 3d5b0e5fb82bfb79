#include "cli/executable.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/cli.h"

namespace nv::cli {
namespace {

void prepend(const char* variable, const std::string& item) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest == nullptr || rest[0] == '\0' ? item : item + ":" + rest).c_str(), 1);
}

bool is_child_signal_pending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGCHLD) == 1;
}

// If SIGCHLD is blocked, it would outlast the exec and reach the program.
void drop_child_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const timespec no_wait{};
  sigtimedwait(&signals, nullptr, &no_wait);
}

// With --list, the loader maps all that it would for a real run, and runs none of it.
std::string complaints_of_loader(std::string loader, std::string program) {
  int channel[2];
  if (pipe2(channel, O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  std::string flag = "--list";
  char* arguments[] = {loader.data(), flag.data(), program.data(), nullptr};
  const bool was_pending = is_child_signal_pending();
  pid_t child = 0;
  const bool started = posix_spawn(&child, loader.c_str(), &actions, nullptr, arguments, environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(channel[1]);

  std::string complaints;
  char block[1024];
  for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(read(channel[0], block, sizeof block))) > 0;)
    complaints.append(block, size);
  close(channel[0]);
  if (started) TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (!was_pending) drop_child_signal();
  return complaints;
}

// The loader only warns of a library that it cannot preload, and the program would run unprotected.
std::optional<std::string> why_loader_skips(const std::string& library, std::string program) {
  // This command stands in for a script's interpreter.
  if (!loader_of(program)) program = std::filesystem::read_symlink("/proc/self/exe");
  const std::optional<std::string> loader = loader_of(program);
  const std::string complaints = loader ? complaints_of_loader(*loader, program) : "";
  const std::string warning = "'" + library + "' from LD_PRELOAD cannot be preloaded (";
  const size_t at = complaints.find(warning);
  if (at == std::string::npos) return std::nullopt;
  const size_t begin = at + warning.size();
  std::string reason = complaints.substr(begin, complaints.find("): ignored", begin) - begin);
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    reason += ", and ulimit -v is " + std::to_string(limit.rlim_cur / 1024);
  return "the loader cannot preload " + library + ": " + reason;
}

}  // namespace

// LD_PRELOAD splits at spaces and colons, and has no quoting. The search path allows spaces.
std::optional<std::string> preload_library(const std::string& program) {
  std::string library = library_path();
  if (library.find(':') != std::string::npos) return "cannot preload " + library + ": it has a colon";
  const std::string directory = library.substr(0, library.rfind('/'));
  if (library.find(' ') != std::string::npos) {
    prepend("LD_LIBRARY_PATH", directory);
    library.erase(0, directory.size() + 1);
  }
  prepend("LD_PRELOAD", library);
  return why_loader_skips(library, program);
}

}  // namespace nv::cli

#include "cli/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>

#include "cli/cli.h"
#include "os/clock.h"

namespace nv::cli {
namespace {

volatile sig_atomic_t interrupted = 0;

bool redirect(const std::filesystem::path& path, int flags, int to) {
  const int file = open(path.c_str(), flags, 0600);
  return file >= 0 && dup2(file, to) == to && (file == to || close(file) == 0);
}

[[noreturn]] void be_child(const Streams& streams, const std::function<int()>& body) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::filesystem::path input =
      streams.input.empty() && isatty(STDIN_FILENO) != 0 ? "/dev/null" : streams.input;
  const bool ready = (input.empty() || redirect(input, O_RDONLY, STDIN_FILENO)) &&
                     redirect(streams.output, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, STDOUT_FILENO) &&
                     (!streams.with_errors || dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);
  _exit(ready ? body() : kCannotRun);
}

}  // namespace

void catch_interruptions() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, [](int) { interrupted = 1; }) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

std::optional<int> run_child(const Streams& streams, const std::function<int()>& body,
                             const std::function<bool()>& has_had_enough) {
  std::cout.flush();
  // The threads of a program that is killed come to us, so that we can wait for them to let go of its store.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) be_child(streams, body);
  setpgid(child, child);
  // It is not reaped yet, so that its number cannot pass to another group.
  siginfo_t ending{};
  for (Duration pause = 100us; interrupted == 0 && !has_had_enough();
       pause = std::min<Duration>(pause + pause / 4, 5ms)) {
    if (waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid != 0) break;
    os::sleep_for(pause);
  }
  kill(-child, SIGKILL);
  kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  while (TEMP_FAILURE_RETRY(waitpid(-child, nullptr, __WALL)) > 0) {
  }
  if (interrupted != 0) throw std::runtime_error("interrupted");
  return ending.si_pid != 0 ? std::optional(status) : std::nullopt;
}

std::string describe_status(int status) {
  return WIFEXITED(status) ? "exited with status " + std::to_string(WEXITSTATUS(status))
                           : std::string("was killed by SIG") +
                                 (sigabbrev_np(WTERMSIG(status)) ?: std::to_string(WTERMSIG(status)).c_str());
}

}  // namespace nv::cli

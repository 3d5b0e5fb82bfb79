#include "support/launch.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "support/docker_filter.h"
#include "support/ordinary_user.h"

namespace nvtest {
namespace {

void send(int fd, int value) {
  if (write(fd, &value, sizeof value) != sizeof value) _exit(EXIT_FAILURE);
}

bool receive(int fd, int& value) {
  return TEMP_FAILURE_RETRY(read(fd, &value, sizeof value)) == sizeof value;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Shells ignore SIGINT in background jobs, and the program would inherit that.
void reset_signals() {
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

bool prepare_program(const LaunchPlan& plan) {
  reset_signals();
  for (int fd = 0; fd < 3; fd++) {
    if (dup2(plan.streams[fd], fd) < 0) return false;
  }
  close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  const rlimit no_core_dumps = {0, 0};
  return setpgid(0, 0) == 0 && setrlimit(RLIMIT_CORE, &no_core_dumps) == 0 &&
         chdir(plan.directory.c_str()) == 0 && (!plan.drop_root || become_ordinary_user()) &&
         (plan.filter == nullptr || install_filter(*plan.filter));
}

[[noreturn]] void reap(pid_t program, int status_fd) {
  // Another program's pipe would never reach its end while a copy stayed open here.
  dup2(status_fd, STDOUT_FILENO);
  closefrom(STDERR_FILENO);
  send(STDOUT_FILENO, program);
  int status = 0;
  for (pid_t ended = 0; (ended = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;) {
    if (ended == program) send(STDOUT_FILENO, status);
  }
  _exit(EXIT_SUCCESS);
}

}  // namespace

Launched launch(LaunchPlan plan) {
  const std::vector<char*> arguments = pointers_to(plan.arguments);
  const std::vector<char*> environment = pointers_to(plan.environment);
  Pipe status = make_pipe();
  Pipe failure = make_pipe();

  const pid_t reaper = or_throw(fork(), "fork");
  if (reaper == 0) {
    // The reaper shares a session with the program but not a group, so job control works as under a shell.
    const pid_t program = setsid() > 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ? fork() : -1;
    if (program > 0) reap(program, status.writer.get());
    if (program == 0 && prepare_program(plan)) execvpe(arguments[0], arguments.data(), environment.data());
    send(failure.writer.get(), errno);
    _exit(EXIT_FAILURE);
  }

  status.writer = {};
  failure.writer = {};
  int error = ECHILD;
  pid_t program = 0;
  if (receive(failure.reader.get(), error) || !receive(status.reader.get(), program)) {
    waitpid(reaper, nullptr, 0);
    throw std::system_error(error, std::generic_category(), "start " + plan.arguments[0]);
  }
  return {reaper, program, std::move(status.reader)};
}

}  // namespace nvtest

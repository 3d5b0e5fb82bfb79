#include "support/containment.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

#include "support/descriptor.h"
#include "support/files.h"
#include "support/process_tree.h"

namespace nvtest {
namespace {

// The init's exit status when it could not set its namespaces up.
constexpr int kNamespacesDenied = 125;

int as_shell_status(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

int wait_for(pid_t child) {
  int status = 0;
  or_throw(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "waitpid");
  return as_shell_status(status);
}

// Reaps until `tests` ends or SIGTERM arrives.
int reap_until_end_of(pid_t tests, const sigset_t& events) {
  while (sigwaitinfo(&events, nullptr) != SIGTERM) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
      if (ended == tests) return as_shell_status(status);
    }
  }
  return 128 + SIGTERM;
}

// Runs `body` in a child, then removes every process and temporary file, even if that child crashed.
int supervise(const std::function<int()>& body) {
  sigset_t events;
  sigset_t original;
  sigemptyset(&events);
  sigaddset(&events, SIGCHLD);
  sigaddset(&events, SIGTERM);
  sigprocmask(SIG_BLOCK, &events, &original);
  // Ctrl-C does not reach the new session. It ends the parent, and that ends the run.
  or_throw(prctl(PR_SET_PDEATHSIG, SIGTERM), "PR_SET_PDEATHSIG");
  or_throw(prctl(PR_SET_CHILD_SUBREAPER, 1), "PR_SET_CHILD_SUBREAPER");
  or_throw(setsid(), "setsid");

  const TempDir scratch;
  const pid_t tests = or_throw(fork(), "fork");
  if (tests == 0) {
    sigprocmask(SIG_SETMASK, &original, nullptr);
    setenv("TMPDIR", scratch.path().c_str(), 1);
    std::exit(body());
  }
  const int status = reap_until_end_of(tests, events);
  kill_descendants_of(getpid());
  return status;
}

void keep_identity(uid_t user, gid_t group) {
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", std::to_string(user) + " " + std::to_string(user) + " 1");
  write_file("/proc/self/gid_map", std::to_string(group) + " " + std::to_string(group) + " 1");
}

// The creator of a user namespace holds every capability in it, and would pass permission checks.
void drop_capabilities() {
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  or_throw(syscall(SYS_capset, &header, none), "capset");
}

bool set_up_namespaces(uid_t user, gid_t group) {
  try {
    if (user != 0) keep_identity(user, group);
    or_throw(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
    or_throw(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount /proc");
    if (user != 0) drop_capabilities();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

int run_in_namespaces(const std::function<int()>& body) {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  // Not unshare, which would leave this process unable to fork if the rest of the set-up were denied.
  const long flags = CLONE_NEWPID | CLONE_NEWNS | (user == 0 ? 0 : CLONE_NEWUSER) | SIGCHLD;
  const auto init = static_cast<pid_t>(syscall(SYS_clone, flags, nullptr, nullptr, nullptr, nullptr));
  if (init == 0) _exit(set_up_namespaces(user, group) ? supervise(body) : kNamespacesDenied);
  return init < 0 ? kNamespacesDenied : wait_for(init);
}

}  // namespace

int run_contained(const std::function<int()>& body, const std::function<void()>& on_fallback) {
  const int status = run_in_namespaces(body);
  if (status != kNamespacesDenied) return status;

  on_fallback();
  const pid_t supervisor = or_throw(fork(), "fork");
  if (supervisor == 0) _exit(supervise(body));
  return wait_for(supervisor);
}

}  // namespace nvtest

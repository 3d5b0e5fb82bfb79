/* killer N COMMAND...: kills a command without threads just before its Nth call that changes a file, and then
 * ends as the command did. */
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "../support/check.h"

static bool is_about_to_change_a_file(pid_t child) {
  static const uint64_t calls[] = {SYS_pwrite64, SYS_pwritev,  SYS_ftruncate, SYS_fallocate,
                                   SYS_rename,   SYS_renameat, SYS_renameat2, SYS_unlink,
                                   SYS_unlinkat, SYS_mkdir,    SYS_rmdir};
  struct __ptrace_syscall_info call;
  CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof call, &call) > 0);
  if (call.op != PTRACE_SYSCALL_INFO_ENTRY) return false;
  for (size_t i = 0; i < COUNT(calls); i++) {
    if (call.entry.nr == calls[i]) return true;
  }
  return call.entry.nr == SYS_openat && (call.entry.args[2] & O_CREAT) != 0;
}

int main(int argc, char** argv) {
  CHECK(argc > 2);
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    CHECK(execv(argv[2], argv + 2) == 0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
  CHECK(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL) == 0);
  for (long left = atol(argv[1]); left > 0; left -= is_about_to_change_a_file(child)) {
    CHECK(ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0 && waitpid(child, &status, 0) == child);
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == (SIGTRAP | 0x80));
  }
  CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
  crash();
}

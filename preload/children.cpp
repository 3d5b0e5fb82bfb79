// The calls by which a forked child shows what it is, while the runtime sleeps and sees no system call. See
// commit/succession/heir.h.
#include <alloca.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>

#include "commit/succession/heir.h"
#include "leaving.h"
#include "next.h"
#include "runtime/feature.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

template <preload::Name kName, class... Arguments>
int exec(Arguments... arguments) {
  return preload::exec_by([=] { return preload::next<kName>(arguments...); });
}

template <preload::Name kName>
int exec_list(const char* file, const char* first, va_list rest, bool ends_with_environment) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 0;
  for (const char* argument = first; argument != nullptr; argument = va_arg(counted, const char*)) ++count;
  char** const environment = ends_with_environment ? va_arg(counted, char**) : environ;
  va_end(counted);
  auto** arguments = static_cast<const char**>(alloca((count + 1) * sizeof first));
  arguments[0] = first;
  for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, const char*);
  return exec<kName>(file, arguments, environment);
}

int redirect_to_null() {
  const int null = open("/dev/null", O_RDWR);
  if (null < 0) return -1;
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, standard);
  if (null > STDERR_FILENO) close(null);
  return 0;
}

}  // namespace

// The standard descriptors stay until the takeover is over, so that its failure can be seen.
NV_INTERPOSE int nv_daemon(int keeps_directory, int keeps_descriptors) {
  if (!commit::may_leave_heir() && commit::substitute == nullptr)
    return preload::next<"daemon">(keeps_directory, keeps_descriptors);
  // No handler may touch memory while a feature has it in neither process.
  sigset_t all;
  sigset_t mask;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &mask);
  for (runtime::Feature* feature : runtime::features()) feature->before_daemon();
  const pid_t parent = getpid();
  const int result = preload::next<"daemon">(keeps_directory, 1);
  const int error = errno;
  if (result == 0) commit::claim_store_as_daemon(parent);
  for (runtime::Feature* feature : runtime::features()) feature->after_daemon(result == 0);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  errno = error;
  if (result != 0) return result;
  return keeps_descriptors != 0 ? 0 : redirect_to_null();
}

NV_INTERPOSE pid_t nv_setsid() {
  const pid_t session = preload::next<"setsid", pid_t>();
  if (session >= 0) commit::note_new_session();
  return session;
}

NV_INTERPOSE [[noreturn]] void nv_exit_at_once(int status) {
  status = preload::prepare_to_exit(status);
  for (;;) preload::next<"syscall", long>(SYS_exit_group, status);
}

// clang-format off
NV_INTERPOSE int nv_execve(const char* path, char* const* arguments, char* const* environment) { return exec<"execve">(path, arguments, environment); }
NV_INTERPOSE int nv_execv(const char* path, char* const* arguments) { return exec<"execve">(path, arguments, environ); }
NV_INTERPOSE int nv_execvpe(const char* file, char* const* arguments, char* const* environment) { return exec<"execvpe">(file, arguments, environment); }
NV_INTERPOSE int nv_execvp(const char* file, char* const* arguments) { return exec<"execvpe">(file, arguments, environ); }
NV_INTERPOSE int nv_fexecve(int file, char* const* arguments, char* const* environment) { return exec<"fexecve">(file, arguments, environment); }
NV_INTERPOSE int nv_execveat(int directory, const char* path, char* const* arguments, char* const* environment, int flags) { return exec<"execveat">(directory, path, arguments, environment, flags); }
// clang-format on

NV_INTERPOSE int nv_execl(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list<"execve">(path, first, rest, false);
  va_end(rest);
  return result;
}

NV_INTERPOSE int nv_execle(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list<"execve">(path, first, rest, true);
  va_end(rest);
  return result;
}

NV_INTERPOSE int nv_execlp(const char* file, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = exec_list<"execvpe">(file, first, rest, false);
  va_end(rest);
  return result;
}

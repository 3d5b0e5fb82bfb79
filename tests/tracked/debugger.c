/* A breakpoint on a store, or on an instruction whose bytes its patch borrows. Usage: debugger PLACE WHEN
 *
 * The first process does as gdb does: it writes int3 over a byte, and at each hit puts the byte back, steps,
 * and writes int3 again. Its child is the program, which asks for the breakpoint with an illegal instruction.
 */
#include <sys/ptrace.h>
#include <sys/user.h>

#include "sites.h"

enum { INT3 = 0xcc, CALLS = 24 };

static uint8_t* place;
static bool is_set_first;

static void toggle_breakpoint(void) { __asm__ volatile("ud2" : : : "memory"); }

static void be_debugged(void) {
  store_function* store = place < (uint8_t*)store_short ? store_long : store_short;
  if (!is_set_first) patch_sites();
  toggle_breakpoint();
  exercise(store);
  toggle_breakpoint();
  exercise(store);
}

static pid_t child;

static uint8_t exchange_byte(uint8_t byte) {
  const long word = ptrace(PTRACE_PEEKTEXT, child, place, NULL);
  CHECK(ptrace(PTRACE_POKETEXT, child, place, (word & ~0xffL) | byte) == 0);
  return (uint8_t)word;
}

static uintptr_t move_by(int distance) {
  struct user_regs_struct registers;
  CHECK(ptrace(PTRACE_GETREGS, child, NULL, &registers) == 0);
  registers.rip += distance;
  CHECK(ptrace(PTRACE_SETREGS, child, NULL, &registers) == 0);
  return registers.rip;
}

static int resume(enum __ptrace_request how, long signal_number) {
  int status = 0;
  CHECK(ptrace(how, child, NULL, signal_number) == 0 && waitpid(child, &status, 0) == child);
  return status;
}

static bool stopped_by(int status, int number) { return WIFSTOPPED(status) && WSTOPSIG(status) == number; }

static int debug(void) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && stopped_by(status, SIGSTOP));
  CHECK(ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_EXITKILL) == 0);
  uint8_t shadow = INT3;
  int hits = 0;
  for (int pending = 0; WIFSTOPPED(status = resume(PTRACE_CONT, pending));) {
    pending = 0;
    if (stopped_by(status, SIGILL)) {
      move_by(2);
      shadow = exchange_byte(shadow);
      CHECK(shadow != INT3 || hits >= CALLS);
    } else if (stopped_by(status, SIGTRAP)) {
      CHECK(move_by(-1) == (uintptr_t)place && ++hits < 10 * CALLS);
      exchange_byte(shadow);
      status = resume(PTRACE_SINGLESTEP, 0);
      CHECK(WIFSTOPPED(status));
      shadow = exchange_byte(INT3);
      /* A signal came first. Its handler may return to the breakpoint. */
      if (!stopped_by(status, SIGTRAP)) pending = WSTOPSIG(status);
    } else {
      pending = WSTOPSIG(status);
    }
  }
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  return WEXITSTATUS(status);
}

int main(int argc, char** argv) {
  uint8_t* const places[] = {long_site,      long_site + 7,       short_site,
                             short_site + 2, short_site_addition, short_site_addition + 2};
  CHECK(argc == 3 && (size_t)atoi(argv[1]) < COUNT(places));
  place = places[atoi(argv[1])];
  is_set_first = strcmp(argv[2], "before") == 0;
  child = fork();
  CHECK(child >= 0);
  if (child != 0) return debug();
  CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0);
  static const struct test_case cases[] = {CASE(be_debugged)};
  return run_and_crash("be_debugged", cases, COUNT(cases));
}

// A handler sees the interrupted registers and mask, and its changes to them take effect when it returns.
#include <signal.h>
#include <ucontext.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static void skip_instruction(int signal, siginfo_t* info, void* argument) {
  ucontext_t* context = argument;
  greg_t* registers = context->uc_mcontext.gregs;
  CHECK_EQ(signal, SIGILL);
  CHECK_EQ(info->si_addr, registers[REG_RIP]);
  CHECK_EQ(sigismember(&context->uc_sigmask, SIGSYS), 1);
  registers[REG_RIP] += 2;
  registers[REG_RAX] += 1;
  sigaddset(&context->uc_sigmask, SIGUSR1);
  sigdelset(&context->uc_sigmask, SIGSYS);
}

static void* worker(void* unused) {
  block_signal(SIGSYS);
  long value = 41;
  __asm__ volatile("ud2" : "+a"(value));
  CHECK_EQ(value, 42);
  CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGSYS));
  return unused;
}

int main(void) {
  set_info_handler(SIGILL, skip_instruction, 0);
  run_in_thread(worker, NULL);
  worker(NULL);
}

/* Signals and cancellation at a patched site. */
#include <execinfo.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "sites.h"

enum { SIGNALS = 800 };

static volatile int stop;
static int interruptions;
static timer_t timer;
static sigjmp_buf landing;
static bool handler_jumps;

static void handle(int number, void (*handler)(int, siginfo_t*, void*)) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
  CHECK(sigaction(number, &action, NULL) == 0);
}

static void arm(void) {
  static uint64_t armed;
  const struct itimerspec soon = {.it_value.tv_nsec = 20000 + (long)(scramble(armed++) % 40000)};
  CHECK(timer_settime(timer, 0, &soon, NULL) == 0);
}

static uint64_t sum_of_counted(void) {
  uint64_t sum = 0;
  for (size_t i = 1; i <= COUNTED; i++) sum += words[i];
  return sum;
}

static void* volatile outer_return;

static bool unwinds_through(const uint8_t* pc) {
  void* frames[16];
  const int count = backtrace(frames, COUNT(frames));
  for (int i = 0; i + 2 < count; i++)
    if (frames[i] == pc) return frames[i + 2] == outer_return;
  return false;
}

static uint64_t counted_before, half_steps;

static void on_timer(int number, siginfo_t* info, void* context) {
  CHECK(number == SIGUSR1 && info->si_code == SI_TIMER);
  if (!is_counting) return arm();
  const greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const uint8_t* pc = (const uint8_t*)registers[REG_RIP];
  CHECK(counting_begins <= pc && pc <= counting_ends);
  static const int copies[] = {REG_RBX, REG_RCX, REG_R8, REG_R9, REG_R10, REG_R11};
  for (size_t i = 0; i < COUNT(copies); i++) CHECK(registers[copies[i]] == registers[REG_RSP]);
  CHECK(registers[REG_RDI] == (greg_t)words && registers[REG_RSI] == (greg_t)&stop);
  CHECK(words[0] == counted_before + registers[REG_RAX] + (pc == counting_ahead));
  CHECK((pc != counting_between && pc != counting_ahead) || (registers[REG_EFL] & 1) == 0);
  CHECK(unwinds_through(pc));

  uint64_t* word = fresh_word();
  store_long(word, value_for(word));
  is_counting = 0;
  if (handler_jumps) {
    half_steps += pc == counting_between;
    siglongjmp(landing, 1);
  }
  is_counting = 1;
  if (++interruptions == SIGNALS) stop = 1;
  if (!stop) arm();
}

__attribute__((noinline)) static void count_while_interrupted(void) {
  outer_return = __builtin_return_address(0);
  counted_before = words[0];
  arm();
  const uint64_t counted = count_until(words, &stop);
  CHECK(words[0] == counted_before + counted);
}

static void prepare_storm(void) {
  void* frame;
  backtrace(&frame, 1); /* The first call loads the unwinder. */
  handle(SIGUSR1, on_timer);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  patch_sites();
}

static void storm(void) {
  prepare_storm();
  count_while_interrupted();
  CHECK(sum_of_counted() == words[0]);
}

static void storm_in_a_region_that_aborts(void) {
  prepare_storm();
  nvbegin();
  count_while_interrupted();
  nvabort();
  CHECK(is_zero(words, (1 + COUNTED) * sizeof *words));
}

static void handler_jumps_out(void) {
  prepare_storm();
  handler_jumps = true;
  sigsetjmp(landing, 1);
  if (++interruptions < SIGNALS) count_while_interrupted();
  CHECK(sum_of_counted() == words[0] + half_steps);
}

static void on_timer_in_string(int number, siginfo_t* info, void* context) {
  CHECK(number == SIGUSR1 && info->si_code == SI_TIMER);
  if (!is_counting) return arm();
  const greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const uint8_t* pc = (const uint8_t*)registers[REG_RIP];
  CHECK(pc == string_site || (pc == string_copied && registers[REG_RCX] == 0));
  CHECK(registers[REG_RDI] + registers[REG_RCX] == registers[REG_R8]);
  CHECK(registers[REG_RSI] + registers[REG_RCX] == registers[REG_R9]);
  if (++interruptions == SIGNALS) stop = 1;
  if (!stop) arm();
}

static void storm_in_strings(void) {
  static uint8_t source[4 * PAGE], elsewhere[4 * PAGE];
  fill_pattern(source, sizeof source, 1);
  prepare_storm();
  handle(SIGUSR1, on_timer_in_string);
  arm();
  for (uint64_t round = 0; !stop; round++) {
    const size_t size = scramble(round) % (round % 3 == 0 ? 3 * PAGE : 64);
    uint8_t* target = (round % 2 ? elsewhere : (uint8_t*)words) + round % 997;
    const uint8_t* from = source + round % 991;
    CHECK(copy_string(target, from, size) == target + size && memcmp(target, from, size) == 0);
  }
}

static struct {
  int number, code;
  void* address;
  gregset_t registers;
} fault;
static uint64_t* replacement;

/* Resumes with another pointer, or else with the page writable. */
static void on_fault(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(fault.number == 0);
  fault.number = number;
  fault.code = info->si_code;
  fault.address = info->si_addr;
  memcpy(fault.registers, registers, sizeof fault.registers);
  if (replacement != NULL) registers[REG_RDI] = (greg_t)replacement;
  if (replacement == NULL) CHECK(mprotect(info->si_addr, PAGE, PROT_READ | PROT_WRITE) == 0);
}

static void expect_fault(void* pointer, int number, int code, void* address, bool is_mended) {
  for (int is_short = 0; is_short < 2; is_short++) {
    if (is_mended) CHECK(mprotect(address, PAGE, PROT_READ) == 0);
    replacement = is_mended ? NULL : fresh_word();
    fault.number = 0;
    const uint32_t value = 0x1234567 + is_short;
    CHECK((is_short ? store_short : store_long)(pointer, value) == 1);
    CHECK(memcmp(is_mended ? pointer : replacement, &value, sizeof value) == 0);
    CHECK(fault.number == number && fault.code == code && fault.address == address);
    CHECK(fault.registers[REG_RIP] == (greg_t)(is_short ? short_site : long_site));
    CHECK(fault.registers[REG_RDI] == (greg_t)pointer && fault.registers[REG_RSI] == value);
    CHECK(fault.registers[REG_RAX] == !is_short);
    const greg_t depth = (greg_t)__builtin_frame_address(0) - fault.registers[REG_RSP];
    CHECK(0 < depth && depth < 256 && fault.registers[REG_RSP] % 16 == 8);
  }
}

static void bad_pointers(void) {
  handle(SIGSEGV, on_fault);
  handle(SIGBUS, on_fault);
  patch_sites();
  uint8_t* pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint8_t* beyond_file = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
  CHECK(pages != MAP_FAILED && beyond_file != MAP_FAILED);
  expect_fault((void*)24, SIGSEGV, SEGV_MAPERR, (void*)24, false);
  expect_fault((void*)0x8badf00d8badf00d, SIGSEGV, SI_KERNEL, NULL, false);
  expect_fault(long_site, SIGSEGV, SEGV_ACCERR, long_site, false);
  expect_fault(beyond_file, SIGBUS, BUS_ADRERR, beyond_file, false);
  expect_fault(pages + PAGE, SIGSEGV, SEGV_ACCERR, pages + PAGE, true);
  expect_fault(pages + PAGE - 2, SIGSEGV, SEGV_ACCERR, pages + PAGE, true);
  patch_sites();
}

static void on_division(int number, siginfo_t* info, void* context) {
  mcontext_t* machine = &((ucontext_t*)context)->uc_mcontext;
  CHECK(info->si_addr == x87_site && machine->gregs[REG_RIP] == (greg_t)x87_site);
  fault.number = number;
  machine->fpregs->swd &= 0x3800; /* All but the top of the stack. */
}

static void store_raises_x87_exception(void) {
  handle(SIGFPE, on_division);
  for (int i = 0; i < 24; i++) store_x87_badly(fresh_word());
  CHECK(suits_settings(is_patched(x87_site)));
  const uint16_t unmasked = 0x37b;
  __asm__ volatile("fnclex; fldcw %0" : : "m"(unmasked));
  store_x87_badly(fresh_word());
  CHECK(fault.number == SIGFPE);
}

static int steps_at_site, steps_behind_it;

static void on_step(int number, siginfo_t* info, void* context) {
  const uint8_t* pc = (const uint8_t*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
  CHECK(number == SIGTRAP && info->si_addr == pc && pc >= (uint8_t*)store_long && pc < x87_site);
  steps_at_site += pc == long_site;
  steps_behind_it += pc == long_site + 7;
  CHECK(steps_at_site <= steps_behind_it + 1);
}

static void steps_through_itself(void) {
  handle(SIGTRAP, on_step);
  for (int round = 0; round < 2; round++) {
    uint64_t* word = fresh_word();
    nvbegin();
    CHECK(step_through_store(word, 5) == 1 && *word == 5);
    nvend();
    patch_sites();
  }
  CHECK(steps_at_site == 2 && steps_behind_it == 2);
}

static void clean_up(void* word) { store_long(word, value_for(word)); }

/* With -fexceptions, the clean-up runs only if the unwinder finds its way from the store to this frame. */
static void* count_until_cancelled(void* word) {
  pthread_cleanup_push(clean_up, word);
  CHECK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL) == 0);
  count_until(words, &stop);
  pthread_cleanup_pop(0);
  return NULL;
}

static void cancellation(void) {
  for (uint64_t round = 1; round <= 30; round++) {
    uint64_t* word = fresh_word();
    const uint64_t before = words[0];
    const pthread_t thread = start_thread(count_until_cancelled, (uintptr_t)word);
    while (__atomic_load_n(words, __ATOMIC_RELAXED) < before + 100) usleep(100);
    void* result = NULL;
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    CHECK(*word == value_for(word) && sum_of_counted() - words[0] <= round);
  }
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(storm),
                                           CASE(storm_in_a_region_that_aborts),
                                           CASE(handler_jumps_out),
                                           CASE(storm_in_strings),
                                           CASE(bad_pointers),
                                           CASE(store_raises_x87_exception),
                                           CASE(steps_through_itself),
                                           CASE(cancellation)};
  return run_and_crash(argv[argc - 1], cases, COUNT(cases));
}

/* Patched sites in other threads, processes and stacks, with gs in use, and beside the kernel's writes. */
#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "sites.h"

static void* patch_in_thread(void* depth) {
  patch_sites();
  if (depth != NULL) join_thread(start_thread(patch_in_thread, (uintptr_t)depth - 1));
  patch_sites();
  return NULL;
}

static void threads_start_after_patching(void) {
  patch_sites();
  for (int round = 0; round < 2; round++) {
    const pthread_t threads[] = {start_thread(patch_in_thread, 1), start_thread(patch_in_thread, 1)};
    patch_sites();
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
  }
}

static void* store_without_regions(void* unused) {
  for (int i = 0; i < 24; i++) {
    uint64_t* word = &words[i * 600];
    CHECK(store_long(word, 5) == 1 && store_short(word + 1, 6) == 1 && word[0] == 5 && word[1] == 6);
  }
  return unused;
}

static void* fork_and_store(void* unused) {
  patch_sites();
  const pid_t child = fork();
  if (child == 0) {
    store_without_regions(NULL);
    join_thread(start_thread(store_without_regions, 0));
    crash(); /* An exit would wait to take the store over. */
  }
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == SIGKILL);
  CHECK(is_zero(words, WORDS / 2 * sizeof *words));
  patch_sites();
  return unused;
}

static void forked_child_runs_the_sites(void) {
  fork_and_store(NULL);
  join_thread(start_thread(fork_and_store, 0));
}

static void vforked_child_runs_the_sites(void) {
  static uint64_t shared[2];
  patch_sites();
  uint64_t* word = fresh_word();
  const pid_t child = vfork();
  if (child == 0) _exit(store_long(shared, 5) + store_short(shared + 1, 6) + store_long(word, 7) - 3);
  expect_success_of(child);
  CHECK(shared[0] == 5 && shared[1] == 6 && *word == 7);
  patch_sites();
}

static uintptr_t gs_base;

static int store_relative_to_gs(uint64_t* word, uint64_t value) {
  return store_through_gs((uint64_t*)((uintptr_t)word - gs_base), value);
}

static void* store_with_own_gs(void* unused) {
  exercise(store_long);
  exercise(store_short);
  exercise(store_relative_to_gs);
  uintptr_t base = 1;
  CHECK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 && base == gs_base);
  return unused;
}

static void use_gs(bool by_instruction) {
  static uint64_t own[2];
  const uintptr_t bases[] = {(uintptr_t)own, (uintptr_t)words, 0};
  for (size_t i = 0; i < COUNT(bases); i++) {
    gs_base = bases[i];
    if (by_instruction && (getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE)) {
      __asm__ volatile("wrgsbase %0" : : "r"(gs_base) : "memory");
    } else {
      CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, gs_base) == 0);
    }
    store_with_own_gs(NULL);
    join_thread(start_thread(store_with_own_gs, 0));
  }
  CHECK(is_zero(own, sizeof own));
}

static void sets_gs_before_patching(void) { use_gs(false); }

static void sets_gs_after_patching(void) {
  patch_sites();
  use_gs(false);
}

static void writes_gs_after_patching(void) {
  patch_sites();
  use_gs(true);
}

static long futex(uint32_t* word, int operation, uint32_t value, uint32_t* other, uint32_t more) {
  return syscall(SYS_futex, word, operation, value, NULL, other, more);
}

static int futex_flags;

static void* wait_on_futex(void* word) {
  store_long((uint64_t*)word + 2, 1);
  while (futex(word, FUTEX_WAIT | futex_flags, 0, NULL, 0) != 0) CHECK(errno == EINTR);
  store_long((uint64_t*)word + 3, 2);
  return NULL;
}

/* A wake counts the sleepers that it found, so each loop ends only if both threads mean the same word. */
static void futexes(void) {
  patch_sites();
  for (int round = 0; round < 4; round++) {
    futex_flags = round % 2 ? FUTEX_PRIVATE_FLAG : 0;
    uint64_t* line = fresh_word();
    uint32_t* word = (uint32_t*)line;
    CHECK_ERRNO(futex(word, FUTEX_WAIT | futex_flags, 1, NULL, 0) == -1, EAGAIN);
    const pthread_t waiter = start_thread(wait_on_futex, (uintptr_t)word);
    const bool adds = round >= 2;
    uint32_t tries = 0;
    for (long woken = 0; woken == 0; usleep(200)) {
      store_long(line + 1, ++tries);
      woken = futex(word, (adds ? FUTEX_WAKE_OP : FUTEX_WAKE) | futex_flags, 1, word + 1,
                    FUTEX_OP(FUTEX_OP_ADD, 3, FUTEX_OP_CMP_EQ, 0));
      CHECK(woken >= 0);
    }
    join_thread(waiter);
    CHECK(word[1] == (adds ? 3 * tries : 0) && line[1] == tries && line[2] == 1 && line[3] == 2);
  }
}

static int channel[2];
static atomic_int readers;

static void* read_beside_another(void* buffer) {
  readers++;
  CHECK(read(channel[0], buffer, 100) == 100);
  return NULL;
}

/* While two threads wait to read into a page, a third stores to it, and takes some of that back. */
static void reads_share_a_page(void) {
  patch_sites();
  CHECK(pipe(channel) == 0);
  uint8_t text[200];
  fill_pattern(text, 100, 1);
  fill_pattern(text + 100, 100, 1);
  for (int round = 0; round < 4; round++) {
    uint8_t* page = (uint8_t*)words + round * PAGE;
    readers = 0;
    const pthread_t threads[] = {start_thread(read_beside_another, (uintptr_t)page + 8),
                                 start_thread(read_beside_another, (uintptr_t)page + 108)};
    do usleep(1000);
    while (readers != 2);
    store_long((uint64_t*)page, 9);
    nvbegin();
    store_long((uint64_t*)(page + 208), 1);
    memset(page + 216, 1, PAGE - 216);
    nvabort();
    CHECK(write(channel[1], text, sizeof text) == sizeof text);
    for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
    CHECK(*(uint64_t*)page == 9 && memcmp(page + 8, text, sizeof text) == 0 &&
          is_zero(page + 208, PAGE - 208));
  }
}

static __thread ucontext_t *scheduler, *coroutine;
static __thread volatile sig_atomic_t signals_handled;

static void on_signal(int number) { signals_handled += number == SIGUSR1; }

__attribute__((noinline)) static void descend(uint64_t depth) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  uint64_t frame[100];
  fill_pattern(frame, sizeof frame, depth);
  store_long(&frame[0], frame[0]);
  CHECK(pthread_mutex_lock(&lock) == 0);
  store_long(fresh_word(), depth);
  CHECK(pthread_mutex_unlock(&lock) == 0);
  CHECK(raise(SIGUSR1) == 0 && swapcontext(coroutine, scheduler) == 0);
  if (depth > 1) descend(depth - 1);
  CHECK(has_pattern(frame, sizeof frame, depth));
}

enum { DEPTH = 30 };

static void be_coroutine(void) { descend(DEPTH); }

static void* run_coroutine(void* unused) {
  scheduler = malloc(sizeof *scheduler);
  coroutine = malloc(sizeof *coroutine);
  CHECK(getcontext(coroutine) == 0);
  coroutine->uc_stack = (stack_t){.ss_sp = malloc(128 * KIB), .ss_size = 128 * KIB};
  coroutine->uc_link = scheduler;
  makecontext(coroutine, be_coroutine, 0);
  for (int turn = 0; turn <= DEPTH; turn++) CHECK(swapcontext(scheduler, coroutine) == 0);
  CHECK(signals_handled == DEPTH);
  return unused;
}

/* For a persistent heap. */
static void coroutines(void) {
  signal(SIGUSR1, on_signal);
  const pthread_t other = start_thread(run_coroutine, 0);
  run_coroutine(NULL);
  join_thread(other);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(threads_start_after_patching),
                                           CASE(forked_child_runs_the_sites),
                                           CASE(vforked_child_runs_the_sites),
                                           CASE(sets_gs_before_patching),
                                           CASE(sets_gs_after_patching),
                                           CASE(writes_gs_after_patching),
                                           CASE(futexes),
                                           CASE(reads_share_a_page),
                                           CASE(coroutines)};
  return run_and_crash(argv[argc - 1], cases, COUNT(cases));
}

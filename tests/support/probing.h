/* For programs: trying an access that may fault, in this thread or in another. */
#ifndef TESTS_SUPPORT_PROBING_H
#define TESTS_SUPPORT_PROBING_H

#include <semaphore.h>
#include <setjmp.h>
#include "check.h"

static __thread sigjmp_buf* landing;
static __thread void* fault_address;

static inline void on_fault(int signal_number, siginfo_t* info, void* context) {
  (void)signal_number, (void)context;
  CHECK(landing != NULL);
  fault_address = info->si_addr;
  siglongjmp(*landing, 1);
}

static inline bool survives(void (*attempt)(void*), void* address) {
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  sigjmp_buf here;
  landing = &here;
  if (sigsetjmp(here, 1) != 0) return landing = NULL, false;
  attempt(address);
  return landing = NULL, true;
}

static inline void read_byte(void* address) { (void)*(volatile char*)address; }
/* The byte of a return instruction. */
static inline void write_byte(void* address) { *(volatile char*)address = (char)0xc3; }
static inline void call_byte(void* address) { ((void (*)(void))address)(); }

static inline bool can_read(const void* address) { return survives(read_byte, (void*)address); }
static inline bool can_write(void* address) { return survives(write_byte, address); }

/* One site, which is long enough to be patched wherever it lies. */
enum { MARK = 0x5eed };
__attribute__((noipa, aligned(32), unused)) static void write_mark(void* word) {
  *(volatile long*)word = MARK;
}

/* Where sites are patched, this thread's next write_mark() takes no fault. The word must be persistent. */
static inline void* mark_and_patch(void* word) {
  static uint64_t code;
  if (code == 0) code = *(const volatile uint64_t*)write_mark;
  const bool patches = has_setting("NVTHREADS_PAGES", "tracked") && !has_setting("NVTHREADS_PATCH", "0") &&
                       !has_setting("NVTHREADS_STORES", "pages");
  CHECK(survives(write_mark, word) && *(long*)word == MARK);
  CHECK(!patches || *(const volatile uint64_t*)write_mark != code);
  return word;
}

static inline void* expect_denied_mark(void* word) {
  CHECK(!survives(write_mark, word) && fault_address == word);
  return word;
}

/* A thread that runs what it is asked to. It never ends, so this must be static. */
struct agent {
  sem_t asked, done;
  void* (*job)(void*);
  void* argument;
};

static inline void* serve_as_agent(void* raw) {
  for (struct agent* agent = raw;; sem_post(&agent->done)) {
    CHECK(sem_wait(&agent->asked) == 0);
    agent->argument = agent->job(agent->argument);
  }
  return NULL;
}

/* Returns the argument for serve_as_agent(). */
static inline struct agent* new_agent(struct agent* agent) {
  CHECK(sem_init(&agent->asked, 0, 0) == 0 && sem_init(&agent->done, 0, 0) == 0);
  return agent;
}

static inline void* ask(struct agent* agent, void* (*job)(void*), void* argument) {
  agent->job = job;
  agent->argument = argument;
  CHECK(sem_post(&agent->asked) == 0 && sem_wait(&agent->done) == 0);
  return agent->argument;
}

/* For another thread to run: these return their argument if the access is allowed. */
static inline void* try_reading(void* address) { return can_read(address) ? address : NULL; }
static inline void* try_writing(void* address) { return can_write(address) ? address : NULL; }

#endif

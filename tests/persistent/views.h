/* What the programs that test views share: trying an access, and running a function in a view. */
#ifndef TESTS_PERSISTENT_VIEWS_H
#define TESTS_PERSISTENT_VIEWS_H

#include <semaphore.h>
#include <setjmp.h>
#include <smv_lib.h>

#include "check.h"

enum { READ_WRITE = MEMDOM_READ | MEMDOM_WRITE, OWNER = READ_WRITE | MEMDOM_ALLOCATE, EVERYTHING = 15 };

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

static inline int view_with(int domain, int privileges) {
  const int view = smv_create();
  CHECK(view > 0 && memdom_priv_grant(domain, view, privileges) == privileges);
  return view;
}

static inline pthread_t start_in(int view, void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK(smvthread_create(view, &thread, body, argument) > 0);
  return thread;
}

static inline void* run_in(int view, void* (*body)(void*), void* argument) {
  void* result = NULL;
  CHECK(pthread_join(start_in(view, body, argument), &result) == 0);
  return result;
}

/* A thread that stays in a view, and runs what it is asked to. It never ends, so this must be static. */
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

static inline void start_agent(struct agent* agent, int view) {
  CHECK(sem_init(&agent->asked, 0, 0) == 0 && sem_init(&agent->done, 0, 0) == 0);
  start_in(view, serve_as_agent, agent);
}

static inline void* ask(struct agent* agent, void* (*job)(void*), void* argument) {
  agent->job = job;
  agent->argument = argument;
  CHECK(sem_post(&agent->asked) == 0 && sem_wait(&agent->done) == 0);
  return agent->argument;
}

/* For run_in() and ask(): these return their argument if the access is allowed. */
static inline void* try_reading(void* address) { return can_read(address) ? address : NULL; }
static inline void* try_writing(void* address) { return can_write(address) ? address : NULL; }

/* It is worked out afresh each time, so that it lies nowhere but where a test puts it. */
enum { SECRET_SIZE = 64, SECRET_SEED = 0x5ec2e7 };

static inline char* new_secret(int domain) {
  char* secret = memdom_alloc(domain, SECRET_SIZE);
  CHECK(secret != NULL);
  for (size_t i = 0; i < SECRET_SIZE; i++) ((volatile char*)secret)[i] = (char)pattern_byte(SECRET_SEED, i);
  return secret;
}

static inline bool holds_secret(const char* memory, size_t size) {
  const char first = (char)pattern_byte(SECRET_SEED, 0);
  for (size_t i = 0; i + SECRET_SIZE <= size; i++)
    if (memory[i] == first && has_pattern(memory + i, SECRET_SIZE, SECRET_SEED)) return true;
  return false;
}

#endif

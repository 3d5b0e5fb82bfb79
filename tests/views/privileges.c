/* Privileges: every combination against every access, who may change them, and when a change arrives. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "views.h"

static struct agent agent;
static int domain;
static char* block;
static char* spare;

static bool kernel_can(bool write_to_block) {
  int channel[2];
  CHECK(pipe(channel) == 0 && write(channel[1], "\xc3", 1) == 1);
  errno = 0;
  const bool worked = (write_to_block ? read(channel[0], block, 1) : write(channel[1], block, 1)) == 1;
  CHECK(worked || errno == EFAULT);
  return close(channel[0]), close(channel[1]), worked;
}

static void* check_accesses(void* expected) {
  const int has = (int)(intptr_t)expected;
  /* Code can be read unless the CPU has protection keys. */
  if ((has & (READ_WRITE | MEMDOM_EXECUTE)) != MEMDOM_EXECUTE) {
    CHECK(can_read(block) == ((has & READ_WRITE) != 0));
    CHECK(kernel_can(false) == ((has & READ_WRITE) != 0));
  }
  CHECK(can_write(block) == ((has & MEMDOM_WRITE) != 0));
  CHECK((has & MEMDOM_WRITE) || fault_address == block);
  CHECK(kernel_can(true) == ((has & MEMDOM_WRITE) != 0));
  CHECK(survives(call_byte, block) == ((has & MEMDOM_EXECUTE) != 0));
  if (has & MEMDOM_ALLOCATE) {
    void* made = memdom_alloc(domain, 100);
    CHECK(made != NULL && memdom_query_id(made) == domain);
    memdom_free(made);
    free(spare);
  } else {
    CHECK_ERRNO(memdom_alloc(domain, 100) == NULL, EPERM);
    CHECK_ERRNO((memdom_free(spare), true), EPERM);
    /* This reaches for the allocator's metadata. */
    CHECK(!survives(free, spare));
  }
  const int needed = MEMDOM_ALLOCATE | MEMDOM_WRITE;
  CHECK((memdom_use(domain) == 0) == ((has & needed) == needed) && memdom_use(0) == 0);
  return NULL;
}

static void expect(int view, int privileges) {
  CHECK(memdom_priv_get(domain, view) == privileges);
  spare = memdom_alloc(domain, 100);
  ask(&agent, check_accesses, (void*)(intptr_t)privileges);
  /* A block that was freed twice would end the program. */
  if (!(privileges & MEMDOM_ALLOCATE)) memdom_free(spare);
}

static void try_every_combination(void) {
  block = memdom_alloc(domain, 100);
  CHECK(can_write(block) && survives(call_byte, block));
  const int view = smv_create();
  start_agent(&agent, view);
  for (int privileges = 0; privileges <= EVERYTHING; privileges++) {
    CHECK(smv_leave_domain(domain, view) == 0);
    expect(view, 0);
    CHECK(memdom_priv_grant(domain, view, privileges) == privileges);
    expect(view, privileges);
    CHECK(memdom_priv_mod(domain, view, EVERYTHING) == 0);
    expect(view, EVERYTHING);
    CHECK(memdom_priv_revoke(domain, view, EVERYTHING & ~privileges) == privileges);
    expect(view, privileges);
  }
}

static void volatile_combinations(void) {
  domain = memdom_create();
  try_every_combination();
}

static void persistent_combinations(void) {
  domain = memdom_create_persistent("matrix");
  try_every_combination();
}

static atomic_long rounds;

static void spin_writing(void* address) {
  for (;; rounds++) ++*(volatile long*)address;
}

static void* spin_until_denied(void* address) { return CHECK(!survives(spin_writing, address)), NULL; }

static void revocation_reaches_a_spinner(void) {
  domain = memdom_create();
  volatile long* counter = memdom_alloc(domain, sizeof *counter);
  const int view = smv_create();
  for (int round = 0; round < 20; round++) {
    CHECK(memdom_priv_grant(domain, view, READ_WRITE) == READ_WRITE);
    rounds = 0;
    const pthread_t spinner = start_in(view, spin_until_denied, (void*)counter);
    while (rounds == 0) sched_yield();
    CHECK(memdom_priv_del(domain, view, MEMDOM_WRITE) == 0);
    const long last = *counter;
    join_thread(spinner);
    CHECK(*counter == last);
  }
}

static int channel[2];
static atomic_int sleeper;

static void* read_into(void* buffer) {
  sleeper = gettid();
  return (void*)(intptr_t)(read(channel[0], buffer, 1) == 1 ? 0 : errno);
}

static void await_sleeper(void) {
  for (char state = 0, path[64]; state != 'S'; usleep(1000)) {
    if (sleeper == 0) continue;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", sleeper);
    FILE* file = fopen(path, "re");
    CHECK(file != NULL && fscanf(file, "%*s %*s %c", &state) == 1 && fclose(file) == 0);
  }
}

static int error_of_read_across(int before, int after) {
  const int view = view_with(domain, before);
  sleeper = 0;
  CHECK(pipe(channel) == 0);
  const pthread_t reader = start_in(view, read_into, block);
  await_sleeper();
  CHECK(memdom_priv_mod(domain, view, after) == 0 && write(channel[1], "x", 1) == 1);
  void* error = NULL;
  CHECK(pthread_join(reader, &error) == 0);
  return (int)(intptr_t)error;
}

static void changes_reach_a_sleeper(void) {
  domain = memdom_create();
  block = memdom_alloc(domain, 1);
  CHECK(error_of_read_across(READ_WRITE, MEMDOM_READ) == EFAULT && *block == 0);
  CHECK(error_of_read_across(0, READ_WRITE) == 0 && *block == 'x');
}

static void* try_managing(void* unused) {
  pthread_t thread;
  const int own = smv_self();
  CHECK_ERRNO(smv_create() == -1, EPERM);
  CHECK_ERRNO(memdom_create() == -1, EPERM);
  CHECK_ERRNO(memdom_create_persistent("x") == -1, EPERM);
  CHECK_ERRNO(memdom_kill(domain) == -1, EPERM);
  CHECK_ERRNO(smv_kill(own) == -1, EPERM);
  CHECK_ERRNO(smv_main_init(1) == -1, EPERM);
  CHECK_ERRNO(smv_join_domain(domain, own) == -1, EPERM);
  CHECK_ERRNO(memdom_priv_grant(domain, own, MEMDOM_READ) == -1, EPERM);
  CHECK_ERRNO(smv_delegate(own, true) == -1, EPERM);
  CHECK_ERRNO(smv_seal(own) == -1, EPERM);
  CHECK_ERRNO(smvthread_create(NEW_SMV, &thread, try_reading, block) == -1, EPERM);
  if (own == 0) return unused;
  CHECK_ERRNO(smvthread_create(0, &thread, try_reading, block) == -1, EPERM);
  CHECK_ERRNO(smv_enter(0) == -1, EPERM);
  CHECK(run_in(own, try_reading, block) == NULL);
  CHECK_ERRNO(mprotect((void*)((uintptr_t)block & -PAGE), PAGE, PROT_READ) == -1, EACCES);
  return unused;
}

static void* manage(void* unused) {
  const int other = view_with(domain, MEMDOM_READ);
  CHECK(run_in(other, try_reading, block) == block && !can_read(block));
  CHECK(smv_kill(other) == 0 && memdom_kill(memdom_create()) == 0);
  return unused;
}

static void only_managers_manage(void) {
  domain = memdom_create();
  block = new_secret(domain);
  const int view = smv_create();
  join_thread(start_thread(try_managing, 0));
  run_in(view, try_managing, NULL);
  CHECK(smv_delegate(view, true) == 0);
  run_in(view, manage, NULL);
  CHECK(smv_delegate(view, false) == 0);
  run_in(view, try_managing, NULL);

  CHECK(smv_enter(view) == 0 && smv_self() == view && !can_read(block));
  try_managing(NULL);
}

static void* flip_privileges(void* other) {
  for (int round = 0; round < 300; round++) {
    CHECK(memdom_priv_grant(domain, (int)(intptr_t)other, MEMDOM_READ) >= 0);
    CHECK(smv_leave_domain(domain, (int)(intptr_t)other) == 0);
  }
  return NULL;
}

static void managers_wait_for_each_other(void) {
  domain = memdom_create();
  const intptr_t views[] = {smv_create(), smv_create()};
  CHECK(smv_delegate(views[0], true) == 0 && smv_delegate(views[1], true) == 0);
  const pthread_t first = start_in(views[0], flip_privileges, (void*)views[1]);
  run_in(views[1], flip_privileges, (void*)views[0]);
  join_thread(first);
}

static void bad_arguments(void) {
  pthread_t thread;
  domain = memdom_create();
  const int view = smv_create();
  for (const int* bad = (const int[]){-2, 77, 65536 + 1, INT32_MAX, 0}; *bad != 0; bad++) {
    CHECK(smv_exists(*bad) == 0 && smv_is_in_domain(*bad, view) == 0);
    CHECK_ERRNO(smv_kill(*bad) == -1, EINVAL);
    CHECK_ERRNO(smv_enter(*bad) == -1, EINVAL);
    CHECK_ERRNO(memdom_kill(*bad) == -1, EINVAL);
    CHECK_ERRNO(memdom_use(*bad) == -1, EINVAL);
    CHECK_ERRNO(memdom_alloc(*bad, 1) == NULL, EINVAL);
    CHECK_ERRNO(memdom_priv_get(domain, *bad) == -1, EINVAL);
    CHECK_ERRNO(smv_join_domain(*bad, view) == -1, EINVAL);
    CHECK_ERRNO(smvthread_create(*bad, &thread, try_reading, NULL) == -1, EINVAL);
  }
  CHECK_ERRNO(smv_kill(0) == -1, EINVAL);
  CHECK_ERRNO(memdom_kill(0) == -1, EINVAL);
  CHECK_ERRNO(memdom_priv_del(domain, 0, MEMDOM_WRITE) == -1, EINVAL);
  CHECK_ERRNO(memdom_priv_add(domain, view, MEMDOM_READ) == -1, EINVAL);
  CHECK_ERRNO(memdom_priv_grant(domain, view, 16) == -1, EINVAL);
  CHECK_ERRNO(memdom_alloc(domain, SIZE_MAX) == NULL, ENOMEM);
  CHECK(smv_join_domain(domain, view) == 0 && smv_is_in_domain(domain, view) == 1);
  CHECK(memdom_priv_add(domain, view, MEMDOM_READ) == 0 && memdom_priv_get(domain, view) == MEMDOM_READ);
  /* Neither id brings its privileges to whatever gets it next. */
  CHECK(smv_kill(view) == 0 && !smv_exists(view) && smv_create() == view && !smv_is_in_domain(domain, view));
  CHECK(smv_join_domain(domain, view) == 0 && memdom_kill(domain) == 0 && memdom_create() == domain);
  CHECK(!smv_is_in_domain(domain, view));
}

__attribute__((noinline)) static void* trespass(void* address) {
  printf("%d %d %d %p\n", gettid(), smv_self(), domain, address);
  fflush(stdout);
  *(volatile char*)address = 1;
  return NULL;
}

static void unhandled_denial(void) {
  domain = memdom_create();
  run_in(view_with(domain, MEMDOM_READ), trespass, new_secret(domain));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(volatile_combinations),   CASE(persistent_combinations), CASE(revocation_reaches_a_spinner),
      CASE(changes_reach_a_sleeper), CASE(only_managers_manage),    CASE(managers_wait_for_each_other),
      CASE(bad_arguments),           CASE(unhandled_denial)};
  CHECK(smv_main_init(1) == 0);
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

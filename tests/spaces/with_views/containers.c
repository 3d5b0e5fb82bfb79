/* The containers and domains of petamem.h. */
#include <stdatomic.h>

#include "../../views/views.h"
#include "../mappings.h"

static int first_space, second_space;
static char* secret;

static void* run_contained(int container, void* (*body)(void*), void* argument) {
  pthread_t thread;
  void* result = NULL;
  CHECK(PMthread_create(container, &thread, body, argument) == container &&
        pthread_join(thread, &result) == 0);
  return result;
}

static void* look_round(void* domain) {
  CHECK(petamem_get_id() == first_space);
  CHECK_ERRNO(petamem_switch_ams(first_space, second_space) == -1, EPERM);
  CHECK_ERRNO(petamem_malloc("x", second_space, 1) == NULL, EPERM);
  CHECK_ERRNO(domain_create() == -1, EPERM);
  return domain_malloc("own", (intptr_t)domain, 64);
}

/* No mapping of the thread's may show the secret: neither a hidden view, nor a working copy. */
static void* search_hidden_mappings(void* unused) {
  struct mapping found[64];
  const size_t count = find_mappings(HIDDEN_ZONE, ATTACH_ZONE, found, COUNT(found));
  CHECK(count <= COUNT(found));
  for (size_t i = 0; i < count; i++) {
    const uintptr_t place = found[i].begin + ((uintptr_t)secret - WINDOW) - found[i].offset % (2 * TIB);
    if (found[i].protection[0] == 'r' && place >= found[i].begin && place < found[i].end)
      CHECK(!holds_secret((char*)place, SECRET_SIZE));
  }
  return unused;
}

/* In the other space, the same address is ordinary memory. */
static void* roam(void* unused) {
  for (int round = 0; round < 2; round++) {
    go_to(first_space);
    CHECK(!can_read(secret) && can_write(petamem_malloc("open", first_space, 8)));
    search_hidden_mappings(NULL);
    go_to(second_space);
    CHECK(can_write(secret));
    search_hidden_mappings(NULL);
  }
  return unused;
}

static void privileges(void) {
  first_space = petamem_main_init();
  second_space = petamem_create();
  const int domain = domain_create();
  const int container = container_create();
  CHECK(domain > 0 && container > 0 && (secret = domain_malloc("secret", domain, SECRET_SIZE)) != NULL);
  fill_pattern(secret, SECRET_SIZE, SECRET_SEED);
  CHECK(memdom_query_id(secret) == domain && domain_malloc("secret", domain, SECRET_SIZE) == secret);
  CHECK_ERRNO(petamem_free("secret", NULL) == -1, EINVAL);
  CHECK(petamem_malloc(NULL, second_space, 2 * GIB) != NULL);
  run_in(smv_create(), roam, NULL);

  go_to(second_space);
  CHECK(memdom_query_id(secret) == 0);
  CHECK_ERRNO(domain_malloc(NULL, domain, 1) == NULL, EXDEV);
  CHECK_ERRNO(domain_kill(domain) == -1, EXDEV);
  CHECK_ERRNO(domain_privs_mod(domain, container_create(), MEMDOM_READ) == -1, EXDEV);
  CHECK(!run_contained(container, try_reading, secret) &&
        !run_contained(container, look_round, (void*)(intptr_t)domain));
  CHECK(domain_privs_mod(domain, container, MEMDOM_READ) == 0);
  CHECK(run_contained(container, try_reading, secret) && !run_contained(container, try_writing, secret));
  CHECK(domain_privs_mod(domain, container, OWNER) == 0);
  char* own = run_contained(container, look_round, (void*)(intptr_t)domain);
  CHECK(own != NULL && run_contained(container, try_writing, own));

  static struct agent agent;
  start_agent(&agent, container);
  CHECK(ask(&agent, try_writing, own) && domain_privs_mod(domain, container, 0) == 0 &&
        !ask(&agent, try_reading, own));
  go_to(first_space);
  CHECK(*own == (char)0xc3 && domain_free(NULL, own) == 0);
  CHECK_ERRNO(domain_free("own", NULL) == -1, ENOENT);
  CHECK(holds_secret(secret, SECRET_SIZE) && domain_kill(domain) == 0 && is_zero(secret, SECRET_SIZE));
  CHECK_ERRNO(petamem_recover_var("secret", first_space, 1, (void**)&secret) == -1, ENOENT);
}

static void a_patched_store_obeys_a_container(void) {
  first_space = petamem_main_init();
  const int domain = domain_create();
  const int container = container_create();
  long* words = domain_malloc("words", domain, 2 * sizeof *words);
  static struct agent agent;
  CHECK(domain_privs_mod(domain, container, READ_WRITE) == 0);
  start_agent(&agent, container);
  ask(&agent, mark_and_patch, &words[0]);
  CHECK(domain_privs_mod(domain, container, MEMDOM_READ) == 0);
  ask(&agent, expect_denied_mark, &words[1]);
  CHECK(words[0] == MARK && words[1] == 0);
}

static atomic_int stage;

static void await_stage(int wanted) {
  while (stage < wanted) sched_yield();
}

/* During a vfork the thread cannot answer another that wants the page. */
static void* keep_page_open(void* buffer) {
  nvbegin();
  CHECK(getcwd(buffer, 1000) != NULL);
  const pid_t child = vfork();
  if (child == 0) {
    stage = 1;
    await_stage(3);
    _exit(0);
  }
  expect_success_of(child);
  nvend();
  return NULL;
}

static void* fill_buffer(void* buffer) {
  await_stage(1);
  stage = 2;
  return getcwd(buffer, 1000);
}

static void a_call_that_waits_for_a_page_outlasts_a_change(void) {
  first_space = petamem_main_init();
  const int domain = domain_create();
  const int container = container_create();
  char* buffer = petamem_malloc("buffer", first_space, 2000);
  pthread_t caller;
  CHECK(PMthread_create(container, &caller, fill_buffer, buffer + 1000) == container);
  const pthread_t owner = start_thread(keep_page_open, (uintptr_t)buffer);
  await_stage(2);
  /* Time for the call to begin waiting. A correct run does not depend on it. */
  usleep(50000);
  CHECK(domain_privs_mod(domain, container, MEMDOM_READ) == 0);
  stage = 3;
  join_thread(owner);
  join_thread(caller);
  CHECK(strcmp(buffer, buffer + 1000) == 0);
}

static void a_stored_domain_is_closed(void) {
  first_space = petamem_main_init();
  if (!petamem_crashed()) {
    fill_pattern(domain_malloc("secret", domain_create(), SECRET_SIZE), SECRET_SIZE, SECRET_SEED);
    CHECK(petamem_persist() == 0);
    crash();
  }
  const int container = container_create();
  CHECK(petamem_recover_var("secret", first_space, SECRET_SIZE, (void**)&secret) == 0);
  CHECK(!run_contained(container, try_reading, secret) && holds_secret(secret, SECRET_SIZE));
  CHECK(domain_privs_mod(memdom_query_id(secret), container, MEMDOM_READ) == 0 &&
        run_contained(container, try_reading, secret));
}

static void they_go_with_their_space(void) {
  first_space = petamem_main_init();
  for (int round = 0; round < 300; round++) {
    go_to(second_space = petamem_create());
    const int domain = domain_create();
    const int container = container_create();
    CHECK(domain > 0 && container > 0);
    go_to(first_space);
    CHECK(petamem_kill(second_space) == 0 && smv_exists(container) == 0);
    CHECK_ERRNO(domain_kill(domain) == -1, EINVAL);
  }
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(privileges), CASE(a_patched_store_obeys_a_container),
                                           CASE(a_call_that_waits_for_a_page_outlasts_a_change),
                                           CASE(a_stored_domain_is_closed), CASE(they_go_with_their_space)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

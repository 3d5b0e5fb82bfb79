/* What a domain's pages keep when it passes to another view, and what mprotect does to them. */
#include <sys/mman.h>

#include "views.h"

enum { DOMAINS = 4096, THREADS = DOMAINS + 40 };

static char* leaked[DOMAINS];

static void* read_in_child(void* block) {
  const pid_t child = fork();
  if (child == 0) _exit(can_read(block));
  expect_success_of(child);
  return NULL;
}

/* The result says whether it has had to share its domain. */
static void* leak_a_secret(void* unused) {
  (void)unused;
  const int domain = memdom_private_id();
  char* earlier = leaked[domain];
  char* block = new_secret(domain);
  if (earlier == NULL) {
    leaked[domain] = block;
    return NULL;
  }
  CHECK(!can_read(earlier) && !survives(free, earlier) && block != earlier);
  CHECK_ERRNO(mprotect((void*)((uintptr_t)earlier & -PAGE), PAGE, PROT_READ) == -1, EACCES);
  if (domain % 16 == 0) read_in_child(earlier);
  CHECK(!can_read(earlier));
  free(block);
  return earlier;
}

static bool ran_in_shared_domain(void) {
  const int view = smv_create();
  const bool has_shared = run_in(view, leak_a_secret, NULL) != NULL;
  CHECK(smv_kill(view) == 0);
  return has_shared;
}

static void leaked_blocks_stay_private(void) {
  int shared = 0;
  for (int round = 0; round < THREADS; round++) shared += ran_in_shared_domain();
  CHECK(shared >= THREADS - DOMAINS);
  /* View 0 still has them, and a domain is whole again once they are freed. */
  for (int domain = DOMAINS - 64; domain < DOMAINS; domain++) {
    CHECK(holds_secret(leaked[domain], SECRET_SIZE));
    free(leaked[domain]);
    leaked[domain] = NULL;
  }
  for (int round = 0; round < 64; round++) CHECK(!ran_in_shared_domain());
}

static void* make_read_only(void* page) { return mprotect(page, PAGE, PROT_READ) == 0 ? page : NULL; }

static void protection_reaches_every_thread(void) {
  static struct agent writer, reader;
  const int domain = memdom_create();
  char* pages = memdom_alloc(domain, 16 * PAGE);
  char* page = pages + PAGE;
  const int view = view_with(domain, READ_WRITE);
  start_agent(&writer, view);
  start_agent(&reader, view_with(domain, MEMDOM_READ));
  CHECK(ask(&writer, try_writing, page) && ask(&reader, try_reading, page));

  CHECK(mprotect(pages, 3 * PAGE, PROT_NONE) == 0);
  CHECK(!ask(&writer, try_reading, page) && !ask(&reader, try_reading, page) && !can_read(page));
  CHECK(!run_in(view, try_reading, page) && ask(&writer, try_writing, pages + 3 * PAGE));
  /* Neither a fork nor a change of privileges lifts it. */
  const pid_t child = fork();
  if (child == 0) _exit(0);
  expect_success_of(child);
  CHECK(memdom_priv_grant(domain, view, MEMDOM_EXECUTE) > 0 && !ask(&writer, try_reading, page) &&
        !can_read(page));

  CHECK(!ask(&reader, make_read_only, page) && ask(&writer, make_read_only, page));
  CHECK(can_read(page) && !can_write(page) && !can_read(pages) && !can_read(page + PAGE));
  CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
  CHECK(ask(&writer, try_writing, page) && !ask(&reader, try_writing, page));

  CHECK(memdom_kill(domain) == 0 && memdom_create() == domain && memdom_alloc(domain, 16 * PAGE) == pages);
  CHECK(can_write(pages));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(leaked_blocks_stay_private),
                                           CASE(protection_reaches_every_thread)};
  CHECK(smv_main_init(1) == 0);
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

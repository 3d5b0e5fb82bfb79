/* Persistent domains: recovery, and that nothing else in a view's process holds their bytes. */
#include <malloc.h>
#include <nvthreads.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "views.h"

struct node {
  struct node* next;
  uint64_t number;
  size_t size;
  char bytes[];
};

struct list {
  pthread_mutex_t lock;
  struct node* first;
  uint64_t length;
};

enum { LISTS = 3, WARM_UP_CHANGES = 300 };
static int domain;
static atomic_int warm_lists;
static struct agent agent;

static void push(struct list* list, uint64_t number) {
  const size_t size = scramble(number) % (number % 50 == 0 ? 100000 : 200);
  struct node* node = memdom_alloc(domain, sizeof *node + size);
  CHECK(node != NULL);
  *node = (struct node){list->first, number, size};
  fill_pattern(node->bytes, size, number);
  list->first = node;
  list->length++;
}

static void* change_for_ever(void* raw) {
  struct list* list = raw;
  const uint64_t first = (uintptr_t)raw + getpid();
  for (uint64_t number = first;; number++) {
    if (number - first == WARM_UP_CHANGES) warm_lists++;
    pthread_mutex_lock(&list->lock);
    if (list->length < 100 && scramble(number) % 8 < 5) {
      push(list, number);
    } else if (list->length != 0) {
      struct node* gone = list->first;
      list->first = gone->next;
      list->length--;
      memdom_free(gone);
    }
    pthread_mutex_unlock(&list->lock);
  }
  return NULL;
}

/* A block that the metadata had lost or handed out twice would be refused when freed, or hold another's
 * bytes.
 */
static void lists_until_killed(void) {
  domain = memdom_create_persistent("lists");
  struct list* lists = memdom_root(domain, LISTS * sizeof *lists);
  uint64_t total = 0;
  for (struct list* list = lists; list < lists + LISTS; total += list++->length) {
    uint64_t length = 0;
    for (struct node* node = list->first; node != NULL; node = node->next, length++)
      CHECK(has_pattern(node->bytes, node->size, node->number) && malloc_usable_size(node) >= node->size);
    CHECK(length == list->length);
  }
  for (struct list* list = lists; list < lists + LISTS; list++)
    start_in(view_with(domain, OWNER), change_for_ever, list);
  while (warm_lists < LISTS) usleep(1000);
  while (nvsync() != 0) CHECK(errno == EBUSY);
  printf("%lu\n", total);
  fflush(stdout);
  for (;;) pause();
}

static void* write_in_two_regions(void* raw) {
  struct list* list = raw;
  pthread_mutex_lock(&list->lock);
  push(list, 1);
  pthread_mutex_unlock(&list->lock);
  CHECK(nvsync() == 0);
  pthread_mutex_lock(&list->lock);
  push(list, 2);
  crash();
}

static void open_region_is_lost(void) {
  domain = memdom_create_persistent("regions");
  struct list* list = memdom_root(domain, sizeof *list);
  if (!nvcrashed()) run_in(view_with(domain, OWNER), write_in_two_regions, list);
  CHECK(list->length == 1 && list->first->number == 1 && list->first->next == NULL);
  CHECK_ERRNO(memdom_root(domain, 1) == NULL, EEXIST);
}

/* The first wrote tests/fixtures/format-1-domain.tar.gz, so neither may change what it stores or expects. */
static void write_keepsake(void) {
  domain = memdom_create_persistent("keepsake");
  struct list* list = memdom_root(domain, sizeof *list);
  for (uint64_t number = 0; number <= 100; number++) {
    void* gap = memdom_alloc(domain, number % 10 == 0 ? 70000 : 50);
    push(list, number);
    memdom_free(gap);
  }
}

static void read_keepsake(void) {
  domain = memdom_create_persistent("keepsake");
  struct list* list = memdom_root(domain, sizeof *list);
  /* Metadata that was misread would hand out blocks that are in use. */
  for (uint64_t number = 101; number <= 200; number++) push(list, number);
  uint64_t expected = 201;
  for (struct node *node = list->first, *next; node != NULL; node = next) {
    CHECK(node->number == --expected && has_pattern(node->bytes, node->size, node->number));
    next = node->next;
    memdom_free(node);
  }
  CHECK(expected == 0);
}

static void abort_takes_allocations_back(void) {
  domain = memdom_create_persistent("aborted");
  nvbegin();
  char* first = new_secret(domain);
  CHECK_ERRNO(memdom_create_persistent("inside") == -1, EDEADLK);
  CHECK_ERRNO(memdom_kill(domain) == -1, EDEADLK);
  nvabort();
  CHECK(is_zero(first, SECRET_SIZE) && new_secret(domain) == first);
}

/* A later run must not leave a domain open until the program asks for it. */
static void hidden_from_the_start(void) {
  start_agent(&agent, smv_create());
  char** pointer = nvmalloc(sizeof *pointer, "pointer");
  if (!nvcrashed()) {
    *pointer = new_secret(memdom_create_persistent("safe"));
    CHECK(ask(&agent, try_reading, *pointer) == NULL && nvsync() == 0);
    crash();
  }
  CHECK(ask(&agent, try_reading, *pointer) == NULL && run_in(smv_create(), try_reading, *pointer) == NULL);
  domain = memdom_create_persistent("safe");
  CHECK(memdom_query_id(*pointer) == domain && memdom_create_persistent("safe") == domain);
  CHECK(run_in(view_with(domain, MEMDOM_READ), try_reading, *pointer) && holds_secret(*pointer, SECRET_SIZE));
  CHECK_ERRNO(nvrename("nvthreads:memdom:safe", "mine") == -1, EINVAL);
}

static void killed_for_good(void) {
  char** pointer = nvmalloc(sizeof *pointer, "pointer");
  domain = memdom_create_persistent("doomed");
  if (nvcrashed()) return CHECK(memdom_root(domain, 2) != NULL && !holds_secret(*pointer, SECRET_SIZE));
  CHECK(memdom_root(domain, 1) != NULL);
  *pointer = new_secret(domain);
  start_agent(&agent, view_with(domain, OWNER));
  CHECK(ask(&agent, try_writing, *pointer + SECRET_SIZE) && nvsync() == 0 && memdom_kill(domain) == 0);
  CHECK(is_zero(*pointer, SECRET_SIZE + 1) && nvlookup("nvthreads:memdom:doomed") == NULL && nvsync() == 0);
  crash();
}

/* Reads all that a stray pointer could. Pages that are not in memory have never held the secret. */
static void* find_secret_anywhere(void* unused) {
  int channel[2];
  CHECK(pipe(channel) == 0);
  FILE* maps = fopen("/proc/thread-self/maps", "re");
  static unsigned char resident[1 << 16];
  static char page[4096];
  void* found = unused;
  for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
    char* rest = NULL;
    char* begin = (char*)strtoul(line, &rest, 16);
    const char* end = (char*)strtoul(rest + 1, &rest, 16);
    /* The vast ones are sparse, and filled from their starts. */
    for (int piece = 0; rest[1] == 'r' && begin < end && piece < 16;
         piece++, begin += sizeof resident * PAGE) {
      const size_t pages = (end - begin) / PAGE < sizeof resident ? (end - begin) / PAGE : sizeof resident;
      if (mincore(begin, pages * PAGE, resident) != 0) break;
      for (char* at = begin; at < begin + pages * PAGE; at += PAGE) {
        if (!(resident[(at - begin) / PAGE] & 1) || at == page || write(channel[1], at, PAGE) != PAGE)
          continue;
        CHECK(read(channel[0], page, PAGE) == PAGE);
        if (holds_part_of_secret(page, PAGE)) found = at;
        memset(page, 0, PAGE);
      }
    }
  }
  return fclose(maps), found;
}

static void* commit_something(void* counter) {
  nvbegin();
  ++*(long*)counter;
  nvend();
  return CHECK(nvsync() == 0), NULL;
}

/* The secret lies on more pages than the search itself opens, which reuses twins. */
enum { PAGES = 64 };

/* A thread keeps what it overwrites, and a twin of each page that the kernel may write. */
static void* make_copies(void* secret) {
  write_secret(secret);
  return getcwd((char*)secret + PAGE + SECRET_SIZE, (PAGES - 2) * PAGE);
}

static void no_copy_is_within_reach(void) {
  long* counter = nvmalloc(sizeof *counter, "counter");
  domain = memdom_create_persistent("safe");
  char* secret = memdom_alloc(domain, PAGES * PAGE);
  for (size_t i = 0; i < PAGES * (size_t)SECRET_SIZE; i++)
    ((volatile char*)secret)[i / SECRET_SIZE * PAGE + i % SECRET_SIZE] =
        (char)pattern_byte(SECRET_SEED, i % SECRET_SIZE);
  CHECK(nvsync() == 0);
  const int trusted = view_with(domain, READ_WRITE);
  start_agent(&agent, trusted);
  for (size_t page = 0; page < PAGES; page++)
    CHECK(ask(&agent, try_writing, secret + page * PAGE + SECRET_SIZE));
  ask(&agent, make_copies, secret);
  CHECK(ask(&agent, find_secret_anywhere, NULL) != NULL);
  CHECK(smv_leave_domain(domain, trusted) == 0 && ask(&agent, find_secret_anywhere, NULL) == NULL);
  ask(&agent, commit_something, counter);
  CHECK(ask(&agent, find_secret_anywhere, NULL) == NULL);
  CHECK(run_in(smv_create(), find_secret_anywhere, NULL) == NULL);
  CHECK(*counter == 1 && secret[SECRET_SIZE] == (char)0xc3);
}

static void a_patched_store_obeys_its_privileges(void) {
  long* open = nvmalloc(sizeof *open, "open");
  const int view = smv_create();
  start_agent(&agent, view);
  /* The thread may write the whole heap, of which the domain is then made. */
  CHECK(nvmalloc(4 * GIB, "room") != NULL);
  ask(&agent, mark_and_patch, open);
  nvfree(nvlookup("room"));
  CHECK(nvsync() == 0);
  domain = memdom_create_persistent("safe");
  long* words = memdom_alloc(domain, 4 * sizeof *words);
  ask(&agent, expect_denied_mark, &words[0]);
  CHECK(memdom_priv_grant(domain, view, MEMDOM_READ) == MEMDOM_READ);
  ask(&agent, expect_denied_mark, &words[0]);
  for (int left = 0; left <= MEMDOM_READ; left += MEMDOM_READ) {
    CHECK(memdom_priv_mod(domain, view, READ_WRITE) == 0);
    ask(&agent, mark_and_patch, &words[1]);
    CHECK(memdom_priv_mod(domain, view, left) == 0);
    ask(&agent, expect_denied_mark, &words[2]);
  }
  CHECK(words[0] == 0 && words[1] == MARK && words[2] == 0);
}

enum { LINES = 8 };
static atomic_bool is_written;

static void* write_secrets_and_stay(void* secrets) {
  for (size_t line = 0; line < LINES; line++) write_secret((char*)secrets + line * SECRET_SIZE);
  for (is_written = true;;) sched_yield();
  return NULL;
}

static void* commit_and_look(void* counter) {
  while (!is_written) sched_yield();
  nvbegin();
  ++*(long*)counter;
  nvend();
  CHECK(find_secret_anywhere(NULL) == NULL && nvsync() == 0);
  crash();
}

/* A thread logs secrets that it may not read, when its commit takes another's writes along. */
static void no_copy_stays_after_a_cut(void) {
  long* counter = nvmalloc(sizeof *counter, "counter");
  domain = memdom_create_persistent("safe");
  char* secrets = memdom_root(domain, LINES * SECRET_SIZE);
  if (nvcrashed())
    return CHECK(*counter == 1 && holds_secret(secrets, SECRET_SIZE) &&
                 holds_secret(secrets + (LINES - 1) * SECRET_SIZE, SECRET_SIZE));
  start_in(smv_create(), commit_and_look, counter);
  run_in(view_with(domain, READ_WRITE), write_secrets_and_stay, secrets);
}

static void* commit_and_crash(void* counter) {
  while (!is_written) sched_yield();
  commit_something(counter);
  crash();
}

/* A block that had lost its name would be open to every view. */
static void a_new_domain_outlasts_its_secrets(void) {
  long* counter = nvmalloc(sizeof *counter, "counter");
  char** pointer = nvmalloc(sizeof *pointer, "pointer");
  if (nvcrashed())
    return CHECK(holds_secret(*pointer, SECRET_SIZE) && run_in(smv_create(), try_reading, *pointer) == NULL);
  start_thread(commit_and_crash, (uintptr_t)counter);
  *pointer = new_secret(memdom_create_persistent("safe"));
  for (is_written = true;;) sched_yield();
}

static void a_root_waits_for_what_fills_it(void) {
  long* counter = nvmalloc(sizeof *counter, "counter");
  if (!nvcrashed()) start_thread(commit_and_crash, (uintptr_t)counter);
  long* root = memdom_root(memdom_create_persistent("safe"), 2 * sizeof *root);
  if (nvcrashed()) return CHECK(*counter == 1 && root[0] == 0);
  root[0] = 1;
  for (is_written = true;;) sched_yield();
}

static void* fork_and_look(void* secret) {
  const pid_t child = fork();
  if (child == 0) _exit(can_read(secret) || find_secret_anywhere(NULL) != NULL);
  expect_success_of(child);
  return NULL;
}

static void declare_write(void* address) { nvwrite(address, "x", 1); }

static void* try_declared_write(void* address) { return survives(declare_write, address) ? address : NULL; }

static void no_way_round(void) {
  domain = memdom_create_persistent("safe");
  char* secret = new_secret(domain);
  CHECK(nvsync() == 0);
  run_in(smv_create(), fork_and_look, secret);
  CHECK(run_in(view_with(domain, MEMDOM_READ), try_declared_write, secret) == NULL);
  CHECK(holds_secret(secret, SECRET_SIZE));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(lists_until_killed),
                                           CASE(open_region_is_lost),
                                           CASE(abort_takes_allocations_back),
                                           CASE(hidden_from_the_start),
                                           CASE(killed_for_good),
                                           CASE(no_copy_is_within_reach),
                                           CASE(no_way_round),
                                           CASE(write_keepsake),
                                           CASE(read_keepsake),
                                           CASE(a_patched_store_obeys_its_privileges),
                                           CASE(no_copy_stays_after_a_cut),
                                           CASE(a_new_domain_outlasts_its_secrets),
                                           CASE(a_root_waits_for_what_fills_it)};
  CHECK(smv_main_init(1) == 0);
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

/* Small memory bugs, for the table in bugs.md.
 *
 *   bugs exit | crash   sets the scene for a later run
 *   bugs BUG            commits that bug, in the scene that the store has or else a new one
 *   bugs none           does all that the bugs do, but within bounds and in time
 *   bugs list
 */
#include <fcntl.h>

#include "scene.h"

/* 1, or 0 for the correct twin of each bug. The compiler must not know which. */
static volatile size_t stray = 1;
static volatile uint64_t sink;
static struct scene* s;
static char buffer[2 * SMALL];

struct triple {
  uint64_t words[3];
};

static char* letters(size_t count) { return buffer[count] = '\0', memset(buffer, 'y', count); }
static char* dead(char* object) { return stray ? object : s->small; }
static char* unterminated(void) { return s->text[SMALL - 1] = stray ? 'x' : '\0', s->text; }
static void store(char* place) { *(volatile char*)place = 'z'; }
static void load(const char* place) { sink = *(const volatile uint8_t*)place; }
static void* free_it(void* object) { return nvfree(object), NULL; }

static void allocate_more(size_t size) {
  for (int i = 0; i < 100; i++) sink = (uintptr_t)nvmalloc(size, NULL);
}

/* clang-format off */
static void overflow_write(void) { store(s->small + SMALL - 1 + stray); }
static void overflow_read(void) { load(s->small + SMALL - 1 + stray); }
static void odd_size_write(void) { store(s->odd + ODD - 1 + stray); }
static void straddling_read(void) { sink = *(volatile uint32_t*)(s->odd + 8 + 4 * stray); }
static void power_of_two_write(void) { store(s->full + FULL - 1 + stray); }
static void skipping_write(void) { store(s->small + SMALL - 1 + 16 * stray); }
static void loop_write(void) { for (size_t i = 0; i < SMALL + 200 * stray; i++) s->small[i] = (char)i; }
static void struct_write(void) { *(struct triple*)(s->small + 16 + 8 * stray) = *(struct triple*)letters(SMALL); }
static void atomic_write(void) { __atomic_fetch_add((uint64_t*)s->small + 4 + stray, 1, __ATOMIC_SEQ_CST); }
static void same_value_write(void) { volatile char* end = s->small + SMALL - 1 + stray; *end = *end; }
static void large_write(void) { store(s->large + LARGE - 1 + stray); }
static void whole_spans_read(void) { load(s->spans + SPANS - 1 + stray); }
static void underflow_write(void) { store(s->small - stray); }
static void underflow_read(void) { load(s->full - 16 * stray); }
static void large_underflow_write(void) { store(s->large - stray); }

static void freed_write(void) { store(dead(s->freed)); }
static void freed_read(void) { load(dead(s->freed) + 20); }
static void freed_large_write(void) { store(stray ? s->freed_large + LARGE / 2 : s->large); }
static void reused_write(void) { allocate_more(SMALL), store(dead(s->freed)); }
static void reused_large_read(void) { allocate_more(LARGE), load(dead(s->freed_large)); }
static void moved_write(void) { store(dead(s->moved)); }
static void moved_read(void) { load(dead(s->moved)); }
static void grown_read(void) { char* volatile old = s->odd; s->odd = nvrealloc(old, ODD + 1); load(dead(old)); }
static void shrunk_write(void) { store((char*)nvrealloc(nvmalloc(FULL, NULL), FULL - 4) + FULL - 5 + stray); }
static void other_thread_read(void) { char* old = nvmalloc(FULL, NULL); join_thread(start_thread(free_it, (uintptr_t)old)); allocate_more(FULL), load(dead(old)); }
static void double_free(void) { nvfree(stray ? s->freed : NULL); }
static void invalid_free(void) { nvfree(between_neighbours(FULL, NULL) + 16 * stray); }

static void memcpy_write(void) { memcpy(s->small, letters(SMALL + 1), SMALL + stray); }
static void memcpy_read(void) { memcpy(buffer, s->small, SMALL + stray), load(buffer); }
static void memcpy_inline_write(void) { memcpy(s->small + SMALL - 8 + 8 * stray, letters(8), 8); }
static void memmove_write(void) { memmove(s->small - stray, s->text, SMALL); }
static void memset_write(void) { memset(s->large, 1, LARGE + stray); }
static void memset_freed_write(void) { memset(dead(s->freed), 1, SMALL - stray); }
static void memcmp_read(void) { sink = memcmp(s->text, letters(SMALL), SMALL + stray); }
static void nvwrite_write(void) { nvwrite(s->small, letters(SMALL + 1), SMALL + stray); }
static void strcpy_write(void) { strcpy(s->small, letters(SMALL - 1 + stray)); }
static void strncpy_write(void) { strncpy(s->small, letters(3), SMALL + stray); }
static void strcat_write(void) { strcat(strcpy(s->small, "ab"), letters(SMALL - 3 + stray)); }
static void strlen_read(void) { sink = strlen(unterminated()); }
static void strchr_read(void) { sink = (uintptr_t)strchr(unterminated(), '\n'); }
static void strcmp_freed_read(void) { sink = strcmp(dead(s->freed), letters(3)); }
static void sprintf_write(void) { sprintf(s->small, "%d%s", 1, letters(SMALL - 2 + stray)); }
static void printf_freed_read(void) { sink = snprintf(buffer, 20, "%*d %.1f %.3s", 2, 1, 1.0, dead(s->freed)); }
static void system_call_write(void) { sink = read(open("/dev/zero", O_RDONLY), s->small, SMALL + stray); }

static void stack_pointer(void) { s->pointer = stray ? __builtin_frame_address(0) : NULL; }
static void malloc_pointer(void) { s->pointer = stray ? strdup("volatile") : s->small; }
static void function_pointer(void) { s->pointer = stray ? (void*)function_pointer : NULL; }
/* clang-format on */

NVTHREADS_UNCHECKED static void unchecked_read(void) { sink = ((volatile uint8_t*)s->small)[SMALL]; }

#ifdef WITHOUT_SPACES
static void set_scene_in_spaces(void) {}
#else
#ifndef IN_MALLOC
static char* in_pool(void) {
  nvpool* pool = s->in_pool ? nvpool_open("pool") : nvpool_create("pool", MIB);
  if (!s->in_pool) s->in_pool = nvpool_alloc(pool, SMALL);
  CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  return nvpool_pointer(s->in_pool);
}

static char* in_space(void) { return petamem_malloc("in space", petamem_main_init(), SMALL); }

static char* freed_in_pool(void) {
  const nvpool_id id = nvpool_alloc(nvpool_of(nvpool_id_of(in_pool())), SMALL);
  char* object = nvpool_pointer(id);
  CHECK(nvpool_free(id) == 0 && nvpool_alloc(nvpool_of(id), SMALL));
  return object;
}

static char* freed_in_space(void) {
  char* object = petamem_malloc(NULL, petamem_main_init(), SMALL);
  CHECK(petamem_free(NULL, object) == 0);
  return object;
}
#else
static char* in_pool(void) { return s->small; }
static char* in_space(void) { return s->small; }
static char* freed_in_pool(void) { return s->freed; }
static char* freed_in_space(void) { return s->freed; }
#endif

/* clang-format off */
static void set_scene_in_spaces(void) { in_pool(); in_space(); }
static void pool_write(void) { store(in_pool() + SMALL - 1 + stray); }
static void pool_underflow_read(void) { load(in_pool() - stray); }
static void pool_reused_read(void) { load(dead(freed_in_pool())); }
static void space_read(void) { load(in_space() + SMALL - 1 + stray); }
static void space_freed_write(void) { store(dead(freed_in_space())); }
/* clang-format on */
#endif

#ifndef IN_MALLOC
/* Shared pages cannot abort. */
static char* aborted(void) {
  const char* pages = getenv("NVTHREADS_PAGES");
  nvbegin();
  char* object = nvmalloc(SMALL, NULL);
  nvfree(s->text);
  if (pages && strcmp(pages, "shared") == 0)
    return s->text = nvmalloc(SMALL, NULL), nvfree(object), nvend(), object;
  nvabort();
  return load(s->text), object;
}
#else
static char* aborted(void) { return s->freed; }
#endif

static void aborted_write(void) { store(dead(aborted())); }

/* clang-format off */
static const struct test_case bugs[] = {
    CASE(overflow_write), CASE(overflow_read), CASE(odd_size_write), CASE(straddling_read), CASE(power_of_two_write),
    CASE(skipping_write), CASE(loop_write), CASE(struct_write), CASE(atomic_write), CASE(same_value_write),
    CASE(large_write), CASE(whole_spans_read), CASE(underflow_write), CASE(underflow_read), CASE(large_underflow_write),
    CASE(freed_write), CASE(freed_read), CASE(freed_large_write), CASE(reused_write), CASE(reused_large_read),
    CASE(moved_write), CASE(moved_read), CASE(grown_read), CASE(shrunk_write), CASE(other_thread_read),
    CASE(aborted_write), CASE(double_free), CASE(invalid_free), CASE(memcpy_write), CASE(memcpy_read),
    CASE(memcpy_inline_write), CASE(memmove_write), CASE(memset_write), CASE(memset_freed_write), CASE(memcmp_read),
    CASE(nvwrite_write), CASE(strcpy_write), CASE(strncpy_write), CASE(strcat_write), CASE(strlen_read),
    CASE(strchr_read), CASE(strcmp_freed_read), CASE(sprintf_write), CASE(printf_freed_read), CASE(system_call_write),
#ifndef WITHOUT_SPACES
    CASE(pool_write), CASE(pool_underflow_read), CASE(pool_reused_read), CASE(space_read), CASE(space_freed_write),
#endif
    CASE(stack_pointer), CASE(malloc_pointer), CASE(function_pointer), CASE(unchecked_read)};
/* clang-format on */

static void commit(void) {
#ifndef IN_MALLOC
  CHECK(nvsync() == 0);
#endif
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const char* asked = argv[1];
  if (strcmp(asked, "list") == 0) {
    for (size_t i = 0; i < COUNT(bugs); i++) puts(bugs[i].name);
    return 0;
  }
#ifndef IN_MALLOC
  s = nvlookup("scene");
#endif
  const bool is_new = !s;
  if (is_new) s = set_scene();
  const bool crashes = strcmp(asked, "crash") == 0;
  const bool only_sets = crashes || strcmp(asked, "exit") == 0;
  if (only_sets) set_scene_in_spaces();
  if (is_new) free_in_scene(s);
  commit();
  if (crashes) crash();
  if (only_sets) return 0;
  stray = strcmp(asked, "none") != 0;
  for (size_t i = 0; !stray && i < COUNT(bugs); i++) bugs[i].run(), commit();
  const int status = stray ? run_case(asked, bugs, COUNT(bugs)) : 0;
  commit();
  return status;
}

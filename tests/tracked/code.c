/* Code that changes, goes away or may not be changed, after its stores have been patched. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../support/probing.h"
#include "sites.h"

enum { RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC, RWX = RW | RX };

static store_function* current;
static size_t current_offset;

static void* exercise_current(void* unused) {
  exercise_at(current, current_offset);
  return unused;
}

/* Patches are each thread's own, so another thread must lose its own too. */
static void exercise_in_two_threads(void* code, size_t offset) {
  static struct agent agent;
  if (current == NULL) start_thread(serve_as_agent, (uintptr_t)new_agent(&agent));
  current = (store_function*)code;
  current_offset = offset;
  exercise_current(NULL);
  ask(&agent, exercise_current, NULL);
}

static void another_library_at_the_same_address(void) {
  exercise_in_two_threads(store_long, 0);
  void* last = NULL;
  int reuses = 0;
  for (size_t round = 0; round < 6; round++) {
    void* library = dlopen(round % 2 ? "plugin8.so" : "plugin0.so", RTLD_NOW);
    CHECK(library != NULL);
    void* code = dlsym(library, "plugin_store");
    reuses += code == last;
    last = code;
    exercise_in_two_threads(code, round % 2);
    CHECK(suits_settings(is_patched(code)));
    CHECK(dlclose(library) == 0);
  }
  CHECK(reuses > 0);
}

static void large_mappings_leave_room_for_stubs(void) {
  void* code = dlsym(dlopen("plugin0.so", RTLD_NOW), "plugin_store_short");
  for (int i = 0; i < 12; i++)
    CHECK(mmap(NULL, 256 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  exercise((store_function*)code);
  CHECK(suits_settings(is_patched(code)));
}

static uint8_t* page_of_stub(void) {
  patch_sites();
  const int32_t displacement = *(const volatile int32_t*)(long_site + 1);
  return (uint8_t*)(((uintptr_t)long_site + 5 + displacement) & ~(PAGE - 1));
}

static void unmaps_a_hole_with_stubs(void) {
  uint8_t* stubs = page_of_stub();
  uint8_t* own = stubs;
  do own -= PAGE;
  while (mmap(own, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != own);
  CHECK(munmap(own, stubs + PAGE - own) == 0 && munmap(stubs, 1) == 0 && !can_read(own));
  patch_sites();
}

static void maps_over_stubs(void) {
  CHECK(mmap(page_of_stub(), PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED);
}

/* A store_function that writes `offset` words on, with a store of 4 bytes or of 7. */
static void generate(uint8_t* code, size_t round) {
  const uint8_t offset = round % 3 * 8;
  const uint8_t brief[] = {0x48, 0x89, 0x77, offset, 0xb8, 1, 0, 0, 0, 0xc3};
  const uint8_t lengthy[] = {0x48, 0x89, 0xb7, offset, 0, 0, 0, 0xb8, 1, 0, 0, 0, 0xc3};
  const bool is_same_form = round % 2 == 1;
  if (is_same_form) {
    code[3] = offset;
  } else {
    round % 4 == 0 ? memcpy(code, lengthy, sizeof lengthy) : memcpy(code, brief, sizeof brief);
  }
}

static uint8_t* map_page(int protection, int flags, int file) {
  uint8_t* page = mmap(NULL, PAGE, protection, flags, file, 0);
  CHECK(page != MAP_FAILED);
  return page;
}

static void generated_in_writable_code(void) {
  uint8_t* code = map_page(RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  for (size_t round = 0; round < 6; round++) {
    generate(code, round);
    exercise_in_two_threads(code, round % 3);
  }
}

static void generated_between_protections(void) {
  uint8_t* code = map_page(RW, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  for (size_t round = 0; round < 6; round++) {
    CHECK(mprotect(code, PAGE, RW) == 0);
    generate(code, round);
    CHECK(mprotect(code, PAGE, RX) == 0);
    exercise_in_two_threads(code, round % 3);
  }
}

static void generated_through_another_mapping(void) {
  const int file = memfd_create("code", 0);
  CHECK(ftruncate(file, PAGE) == 0);
  uint8_t* writable = map_page(RW, MAP_SHARED, file);
  uint8_t* code = map_page(RX, MAP_SHARED, file);
  for (size_t round = 0; round < 6; round++) {
    generate(writable, round);
    exercise_in_two_threads(code, round % 3);
  }
}

/* Only generated code can name a persistent address outright. */
static void generated_with_an_absolute_address(void) {
  uint8_t* code = map_page(RW, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  uint64_t* word = fresh_word();
  /* mov %rsi,%rax; movabs %rax,word; ret */
  const uint8_t bytes[] = {0x48, 0x89, 0xf0, 0x48, 0xa3, [13] = 0xc3};
  memcpy(code, bytes, sizeof bytes);
  memcpy(code + 5, &word, sizeof word);
  CHECK(mprotect(code, PAGE, RX) == 0);
  for (int value = 1; value < 24; value++) {
    nvbegin();
    CHECK(((store_function*)code)(NULL, value) == value && *word == (uint64_t)value);
    nvend();
  }
}

static void protect_sites(int protection) {
  const uintptr_t first = (uintptr_t)long_site & ~(PAGE - 1);
  CHECK(mprotect((void*)first, (uintptr_t)short_site + 16 - first, protection) == 0);
}

static void* expect_sum(void* sum) {
  for (int i = 0; i < 24; i++) {
    uint64_t* word = fresh_word();
    CHECK(store_short(word, value_for(word)) == (intptr_t)sum && *word == value_for(word));
  }
  return NULL;
}

static void edits_its_own_text(void) {
  static struct agent agent;
  start_thread(serve_as_agent, (uintptr_t)new_agent(&agent));
  for (intptr_t sum = 1; sum < 4; sum++) {
    expect_sum((void*)sum);
    ask(&agent, expect_sum, (void*)sum);
    exercise_at(store_long, sum - 1);
    protect_sites(RWX);
    CHECK(!is_patched(long_site) && !is_patched(short_site) && short_site_addition[1] == sum);
    short_site_addition[1]++;
    long_site[3] += 8;
    /* Once, the text stays writable. */
    if (sum != 2) protect_sites(RX);
  }
}

/* As systemd's MemoryDenyWriteExecute does on older kernels. */
static void deny_by_filter(void) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 4, 5),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, PROT_WRITE | PROT_EXEC),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROT_WRITE | PROT_EXEC, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog program = {COUNT(filter), filter};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void deny_writable_code(void) {
  enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 }; /* Since Linux 6.3. */
  if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) != 0) deny_by_filter();
}

static void store_with_fixed_text(void) {
  CHECK(mmap(NULL, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  exercise_in_two_threads(store_long, 0);
  exercise_in_two_threads(store_short, 0);
}

static void writable_code_is_denied(void) {
  deny_writable_code();
  store_with_fixed_text();
}

static void writable_code_is_filtered(void) {
  deny_by_filter();
  store_with_fixed_text();
}

static void store_mostly_to_volatile_memory(void) {
  static uint64_t word;
  for (int round = 0; round < 200 && is_patched(long_site); round++) {
    nvbegin();
    for (uint64_t i = 0; i < 50000; i++) store_long(&word, i);
    store_long(fresh_word(), 1);
    nvend();
  }
}

/* The patch can then not be taken away. */
static void writable_code_is_denied_later(void) {
  patch_sites();
  deny_writable_code();
  store_mostly_to_volatile_memory();
  store_with_fixed_text();
}

static void turns_volatile(void) {
  patch_sites();
  store_mostly_to_volatile_memory();
  CHECK(!is_patched(long_site));
  exercise(store_long);
}

static void turns_dense(void) {
  patch_sites();
  for (uint64_t round = 1; round < 100 && is_patched(long_site); round++) {
    nvbegin();
    for (size_t i = 0; i < WORDS / 2; i++) store_long(&words[i], round + i);
    nvend();
    for (size_t i = 0; i < WORDS / 2; i++) CHECK(words[i] == round + i);
  }
  CHECK(!is_patched(long_site));
  exercise(store_long);
}

/* The first's jump ends in a byte of the second's. Code that traps lies where it would lead without that. */
static void neighbour_turns_volatile(void) {
  static uint64_t elsewhere;
  const uint8_t* first = (const uint8_t*)store_pair;
  const uint8_t original = second_of_pair[0];
  for (int i = 0; i < 48; i++) {
    nvbegin();
    store_pair(i < 24 ? &elsewhere : fresh_word(), fresh_word(), 1);
    nvend();
  }
  CHECK(is_patched(second_of_pair));
  const int32_t astray = first[1] | first[2] << 8 | first[3] << 16 | original << 24;
  void* page = (void*)(((uintptr_t)first + 5 + astray) & ~(PAGE - 1));
  if (mmap(page, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page)
    memset(page, 0xcc, PAGE);
  for (int round = 0; round < 200 && is_patched(second_of_pair); round++) {
    for (uint64_t i = 0; i < 50000; i++) store_pair(i % 500 == 0 ? fresh_word() : &elsewhere, &elsewhere, i);
  }
  CHECK(!is_patched(second_of_pair));
  uint64_t* word = fresh_word();
  store_pair(word, word + 1, 7);
  CHECK(word[0] == 7 && word[1] == 7);
}

static void store_beside_calls(uint64_t* target) {
  const uint64_t parent = getppid();
  nvbegin();
  CHECK(store_around_call(target, 77) == (int)parent);
  nvend();
  CHECK(target[0] == 77 && target[1] == parent && target[2] == 77 && target[3] == parent % 256);
}

static void stores_then_calls_are_patched(void) {
  for (int i = 0; i < 40; i++) store_beside_calls(fresh_word());
}

static void calls_then_stores_are_patched(void) {
  static uint64_t target[4];
  for (int i = 0; i < 40; i++) store_beside_calls(target);
  stores_then_calls_are_patched();
}

/* For the statistics. */
static void fault_unevenly(void) {
  uint8_t* generated = map_page(RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  generate(generated, 0);
  store_function* const stores[] = {store_long, dlsym(dlopen("plugin0.so", RTLD_NOW), "plugin_store"),
                                    (store_function*)generated};
  for (size_t i = 0; i < COUNT(stores); i++)
    for (size_t round = 0; round < 10 * (3 - i); round++) exercise(stores[i]);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(another_library_at_the_same_address),
                                           CASE(large_mappings_leave_room_for_stubs),
                                           CASE(generated_in_writable_code),
                                           CASE(generated_between_protections),
                                           CASE(generated_through_another_mapping),
                                           CASE(generated_with_an_absolute_address),
                                           CASE(edits_its_own_text),
                                           CASE(writable_code_is_denied),
                                           CASE(writable_code_is_filtered),
                                           CASE(writable_code_is_denied_later),
                                           CASE(turns_volatile),
                                           CASE(turns_dense),
                                           CASE(unmaps_a_hole_with_stubs),
                                           CASE(maps_over_stubs),
                                           CASE(fault_unevenly),
                                           CASE(neighbour_turns_volatile),
                                           CASE(stores_then_calls_are_patched),
                                           CASE(calls_then_stores_are_patched)};
  return run_and_crash(argv[argc - 1], cases, COUNT(cases));
}

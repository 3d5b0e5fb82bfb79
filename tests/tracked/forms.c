/* Runs every form of store on persistent memory. Usage: forms CASE SEED
 *
 * The reference is a child that is forked before any site has run. Its copy of the memory is ordinary, and
 * lies at the same address, so every register and byte must come out the same. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "machine.h"
#include "replay.h"

enum { RSP = 4 };
enum { MOST_FORMS = 400, FUNCTIONS = 4, STEPS_EACH = 16, MOST_STEPS_IN_REGION = 6 };

/* Each form has a window of its own, so that a later store seldom hides a lost one. All share the last. */
#define WINDOW (4 * PAGE)
#define FORMS ((size_t)(forms_end - forms))
#define WRITERS (FORMS + FUNCTIONS)
#define AREA ((WRITERS + 1) * WINDOW)

struct machine machine_before, machine_after;
static uint8_t source_bytes[WINDOW] __attribute__((used));
__asm__(".globl source; .set source, source_bytes + 8192");
static uint64_t form_stack[32 * KIB];
static _Alignas(PAGE) uint8_t volatile_window[WINDOW];
static uint8_t* area;
static uint64_t seed, fs_base;
static bool cpu_has[MOVDIR64B + 1];

static uint64_t draw(void) { return scramble(seed++); }

static void draw_into(void* memory, size_t size) {
  for (size_t i = 0; i < size / 8; i++) ((uint64_t*)memory)[i] = draw();
}

static uint64_t hash(const void* memory, size_t size) {
  uint64_t sum = 0;
  for (size_t i = 0; i < size / 8; i++)
    sum += scramble(((const uint64_t*)memory)[i] + i * 0x9e3779b97f4a7c15);
  return sum;
}

static void examine_cpu(void) {
  unsigned a, b, c, d;
  __cpuid(1, a, b, c, d);
  cpu_has[ANY] = true;
  cpu_has[SSE41] = __builtin_cpu_supports("sse4.1");
  cpu_has[SSE4A] = __builtin_cpu_supports("sse4a");
  cpu_has[MOVBE] = c & bit_MOVBE;
  cpu_has[CX16] = c & bit_CMPXCHG16B;
  cpu_has[AVX] = __builtin_cpu_supports("avx");
  cpu_has[AVX2] = __builtin_cpu_supports("avx2");
  cpu_has[F16C] = cpu_has[AVX] && (c & bit_F16C);
  cpu_has[AVX512] = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq");
  cpu_has[VBMI2] = cpu_has[AVX512] && __builtin_cpu_supports("avx512vbmi2");
  cpu_has[XSAVE] = c & bit_OSXSAVE;
  cpu_has[XSAVEC] = cpu_has[XSAVE] && __get_cpuid_count(0xd, 1, &a, &b, &c, &d) && (a & bit_XSAVEC);
  cpu_has[MOVDIRI] = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & bit_MOVDIRI);
  cpu_has[MOVDIR64B] = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (c & bit_MOVDIR64B);
  if (cpu_has[XSAVE]) machine_before.components = cpu_has[AVX512] ? 0xe7 : cpu_has[AVX] ? 7 : 3;
  CHECK(syscall(SYS_arch_prctl, ARCH_GET_FS, &fs_base) == 0);
}

/* The layout of xsave. The pointers to the last x87 instruction and operand lie between TAGS and MXCSR. */
enum { CONTROL = 0, TAGS = 4, MXCSR = 24, X87 = 32, XMM = 160, XMM_END = 416, HEADER = 512, UPPER = 576 };

static void draw_machine(void) {
  struct machine* machine = &machine_before;
  draw_into(machine->registers, sizeof machine->registers);
  machine->registers[RSP] = (uintptr_t)&form_stack[COUNT(form_stack) - 16];
  draw_into(&form_stack[COUNT(form_stack) - 32], 32 * 8);
  machine->flags = draw() & 0xcd5; /* The arithmetic ones, and the direction. */
  uint8_t* extended = machine->extended;
  *(uint16_t*)&extended[CONTROL] = 0x37f;
  extended[TAGS] = 0xff;
  *(uint32_t*)&extended[MXCSR] = 0x1f80;
  for (uint64_t* number = (uint64_t*)&extended[X87]; number < (uint64_t*)&extended[XMM]; number += 2) {
    number[0] = draw() | 1UL << 63;
    number[1] = 16383 + draw() % 14;
  }
  draw_into(&extended[XMM], XMM_END - XMM);
  *(uint64_t*)&extended[HEADER] = machine->components;
  draw_into(&extended[UPPER], sizeof machine->extended - UPPER);
}

/* Often just before the end of a line or a page. */
static uint8_t* draw_target(uint8_t* window) {
  const size_t anywhere = WINDOW / 2 - PAGE / 2 + draw() % PAGE;
  const size_t boundaries[] = {WINDOW / 2, anywhere | 63, anywhere};
  const size_t boundary = boundaries[draw() % COUNT(boundaries)];
  return window + boundary - draw() % (draw() % 2 ? 8 : 64);
}

static void run_at(const struct form* form, uint8_t* window) {
  draw_machine();
  uint64_t* registers = machine_before.registers;
  const uint64_t target = (uintptr_t)draw_target(window) & -(uint64_t)form->alignment;
  const uint64_t sum = target - form->displacement - (form->is_in_fs ? fs_base : 0);
  if (form->index == NO_REGISTER) {
    registers[form->base] = sum;
  } else if (form->base == NO_REGISTER || form->base == form->index) {
    registers[form->index] = sum / (form->scale + (form->base == form->index));
  } else if (form->base == RSP) {
    registers[form->index] = sum - registers[RSP];
  } else {
    registers[form->base] = sum - registers[form->index] * form->scale;
  }
  run_form(form->entry);
}

static const char* const function_names[FUNCTIONS] = {"memcpy", "memmove", "memset", "strcpy"};

static void call_function(size_t which, uint8_t* window) {
  uint8_t* target = draw_target(window);
  const size_t size = draw() % (1 + (5000 >> draw() % 10));
  const size_t shift = draw() % 256;
  if (which == 0) memcpy(target, source_bytes + shift, size);
  if (which == 1) memmove(target, target + shift - 128, size);
  if (which == 2) memset(target, (int)shift, size);
  if (which == 3) strcpy((char*)target, (char*)source_bytes + WINDOW - 1 - size);
}

static const char* name_of(size_t writer) {
  return writer < FORMS ? forms[writer].text : writer < WRITERS ? function_names[writer - FORMS] : "any form";
}

static bool is_only_plain;

static bool can_run(size_t writer) {
  if (writer >= FORMS) return !is_only_plain;
  return cpu_has[forms[writer].needs] && (forms[writer].is_plain || !is_only_plain);
}

static void run_writer(size_t writer, uint8_t* window) {
  writer < FORMS ? run_at(&forms[writer], window) : call_function(writer - FORMS, window);
}

/* The reference records each value, and the program compares its own. */
static bool is_reference;
static uint64_t* recorded;

static void observe(uint64_t value, const char* what, size_t writer) {
  if (is_reference) *recorded = value;
  if (*recorded++ == value) return;
  fprintf(stderr, "%s after form %zu, %s: %#lx, and natively %#lx\n", what, writer, name_of(writer), value,
          recorded[-1]);
  _exit(CHECK_FAILED);
}

static void observe_machine(size_t writer) {
  static const char* const names[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
                                      "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
  const uint8_t* extended = machine_after.extended;
  for (size_t i = 0; i < COUNT(names); i++) observe(machine_after.registers[i], names[i], writer);
  observe(machine_after.flags, "the flags", writer);
  observe(hash(&form_stack[COUNT(form_stack) - 32], 2 * RED_ZONE), "the red zone", writer);
  observe(*(const uint64_t*)extended & 0xffffffffff, "x87's status", writer);
  observe(hash(&extended[MXCSR], XMM_END - MXCSR), "x87 and xmm registers", writer);
  observe(hash(&extended[UPPER], sizeof machine_after.extended - UPPER), "wider registers", writer);
}

static void run_region(const size_t* writers, size_t count) {
  static uint8_t saved[MOST_STEPS_IN_REGION][WINDOW];
  uint8_t* windows[MOST_STEPS_IN_REGION];
  const unsigned ending = draw() % 4;
  const bool aborts = ending == 0;
  const bool is_loose = ending == 1;
  if (!is_reference && !is_loose) nvbegin();
  for (size_t i = 0; i < count; i++) {
    const unsigned place = draw() % 8;
    windows[i] = place == 0 ? volatile_window : area + (place == 1 ? WRITERS : writers[i]) * WINDOW;
    if (is_reference && aborts) memcpy(saved[i], windows[i], WINDOW);
    run_writer(writers[i], windows[i]);
    if (writers[i] < FORMS) observe_machine(writers[i]);
    observe(hash(windows[i], WINDOW), "memory", writers[i]);
  }
  if (!is_reference && !is_loose) aborts ? nvabort() : nvend();
  if (!aborts) return;
  for (size_t i = count; is_reference && i-- > 0;)
    if (windows[i] != volatile_window) memcpy(windows[i], saved[i], WINDOW);
  for (size_t i = 0; i < count; i++) observe(hash(windows[i], WINDOW), "memory at nvabort", writers[i]);
}

static void run_regions(void) {
  for (size_t steps = 0; steps < STEPS_EACH * WRITERS;) {
    size_t writers[MOST_STEPS_IN_REGION];
    const size_t count = 1 + draw() % MOST_STEPS_IN_REGION;
    for (size_t i = 0; i < count; i++, steps++) {
      /* The functions have many sites each. */
      do writers[i] = draw() % 8 == 0 ? FORMS + draw() % FUNCTIONS : draw() % FORMS;
      while (!can_run(writers[i]));
    }
    run_region(writers, count);
  }
  observe(hash(area, AREA), "all memory", WRITERS);
}

static void fill_area(void) {
  for (size_t i = 0; i <= WRITERS; i++) {
    draw_into(volatile_window, WINDOW);
    nvwrite(area + i * WINDOW, volatile_window, WINDOW);
  }
  CHECK(nvsync() == 0);
}

static void match_native(void) {
  if (!is_only_plain) fill_area();
  recorded =
      mmap(NULL, 32 * 8 * STEPS_EACH * MOST_FORMS, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(recorded != MAP_FAILED);
  const pid_t reference = fork();
  is_reference = reference == 0;
  int status = 0;
  CHECK(is_reference || (reference > 0 && waitpid(reference, &status, 0) == reference && status == SIGKILL));
  uint8_t first_bytes[MOST_FORMS];
  for (size_t i = 0; i < FORMS; i++) first_bytes[i] = forms[i].site[0];
  run_regions();
  /* An exit would be told that its writes are not kept. */
  if (is_reference) crash();
  for (size_t i = 0; i < FORMS; i++) {
    if (forms[i].is_plain && can_run(i))
      printf("%s: %s\n", forms[i].site[0] != first_bytes[i] ? "patched" : "as it was", forms[i].text);
  }
  fflush(stdout);
  crash_expecting(area, AREA);
}

/* The forms are its only stores, so the statistics tell which path they took. */
static void match_native_plainly(void) {
  is_only_plain = true;
  match_native();
}

/* Another thread writes all the bytes around each store that the store itself does not. Threads take turns
 * through volatile memory, which orders nothing in the store. */
static uint8_t* is_neighbours;
static uint8_t* expected;
static atomic_int turn;

static bool is_exact(size_t writer) { return writer < FORMS && can_run(writer) && !forms[writer].reads; }

static void take_turn(int wanted) {
  while (turn != wanted) usleep(200);
}

/* A byte was written if it does not keep both of two backgrounds. */
static void find_neighbours(size_t writer) {
  static _Alignas(PAGE) uint8_t ones[WINDOW];
  uint8_t* marks = is_neighbours + writer * WINDOW;
  const uint64_t start = seed;
  memset(volatile_window, 0, WINDOW);
  run_writer(writer, volatile_window);
  memset(ones, 0xff, WINDOW);
  seed = start;
  run_writer(writer, ones);
  memset(marks, 0, WINDOW);
  for (size_t i = 0; i < WINDOW; i++) {
    const bool is_written = volatile_window[i] != 0 || ones[i] != 0xff;
    if (is_written && marks[i + 64] == 0) memset(marks + i - 64, 1, 192);
  }
  for (size_t i = 0; i < WINDOW; i++) marks[i] &= volatile_window[i] == 0 && ones[i] == 0xff;
  seed = start;
}

static void flip_neighbours(volatile uint8_t* memory) {
  for (size_t i = 0; i < AREA; i++)
    if (is_neighbours[i]) memory[i] = ~memory[i];
}

static void run_exact_forms(void) {
  for (size_t writer = 0; writer < FORMS; writer++) {
    if (!is_exact(writer)) continue;
    find_neighbours(writer);
    run_writer(writer, area + writer * WINDOW);
  }
}

enum { ROUNDS = 3 };

static void* be_neighbour(void* unused) {
  for (int round = 0; round <= ROUNDS; round++) {
    take_turn(2 * round + 1);
    nvbegin();
    flip_neighbours(area);
    if (round < ROUNDS) nvend();
    turn++;
  }
  for (;;) pause();
  return unused;
}

static void spare_neighbours(void) {
  fill_area();
  is_neighbours = calloc(AREA, 1);
  expected = malloc(AREA);
  memcpy(expected, area, AREA);
  start_thread(be_neighbour, 0);
  for (int round = 0; round < ROUNDS; round++) {
    nvbegin();
    run_exact_forms();
    take_turn(++turn + 1);
    nvabort();
    flip_neighbours(expected);
    for (size_t i = 0; i < WRITERS; i++) {
      if (memcmp(area + i * WINDOW, expected + i * WINDOW, WINDOW) == 0) continue;
      fprintf(stderr, "nvabort took back the wrong bytes of form %zu, %s\n", i, name_of(i));
      _exit(CHECK_FAILED);
    }
  }
  /* The neighbour's last region never ends, so this one must not log its bytes. */
  nvbegin();
  run_exact_forms();
  memcpy(expected, area, AREA);
  take_turn(++turn + 1);
  nvend();
  crash_expecting(expected, AREA);
}

int main(int argc, char** argv) {
  CHECK(argc == 3 && FORMS <= MOST_FORMS);
  area = open_pages(AREA);
  if (is_second_run()) {
    const size_t wrong = first_wrong_byte(area, AREA);
    if (wrong != AREA)
      fprintf(stderr, "in the window of form %zu, %s\n", wrong / WINDOW, name_of(wrong / WINDOW));
    return wrong == AREA ? 0 : CHECK_FAILED;
  }
  seed = strtoull(argv[2], NULL, 10) << 32;
  examine_cpu();
  fill_pattern(source_bytes, WINDOW - 1, draw());
  static const struct test_case cases[] = {CASE(match_native), CASE(match_native_plainly),
                                           CASE(spare_neighbours)};
  return run_case(argv[1], cases, COUNT(cases));
}

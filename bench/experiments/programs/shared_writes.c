/* Counts the writes that a program's threads make to cache lines which another of them writes too.
 *
 *   shared_writes THREADS SKIPPED COUNTED PROGRAM ARGUMENT...
 *
 * Each of those threads runs a breakpoint before its first update and after each of SKIPPED + COUNTED.
 * They take turns, one update at a time, which is the worst order for a cache. After SKIPPED updates each,
 * they run one instruction at a time, so the stores of every library are seen, and the kernel's are not. The
 * program's own report is followed by one with the counts.
 */
#include <Zydis/Zydis.h>
#include <inttypes.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../common/experiment.h"

enum { LINE_BYTES = 64, KEPT_INSTRUCTIONS = 65521 };

/* A thread may be a process, so an address alone does not tell which memory it is. */
struct place {
  uint64_t device, file; /* Or 0, and the process that has it to itself. */
  uint64_t offset;
};

struct line {
  struct place place;
  pid_t first_writer;
  bool is_shared;
  long writes;
};

struct mapping {
  uint64_t begin, end;
  struct place place;
};

struct instruction {
  uint64_t address;
  uint8_t length;
  bool writes;
  ZydisDecodedOperandMem target;
};

struct worker {
  pid_t id;
  struct instruction* instructions;
  struct mapping* mappings;
  size_t mapping_count;
};

static pid_t program;
static struct worker workers[MAX_THREADS];
static void* lines;
static long instructions, writes, shared_writes;

static FILE* open_in_proc(pid_t id, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", id, name);
  FILE* file = fopen(path, "re");
  if (!file) fail("cannot open %s: %m", path);
  return file;
}

static uint64_t process_of(pid_t id) {
  FILE* status = open_in_proc(id, "status");
  char text[256] = "";
  while (strncmp(text, "Tgid:", 5) != 0 && fgets(text, sizeof text, status)) continue;
  fclose(status);
  return strtoull(text + 5, NULL, 10);
}

static void read_mappings(struct worker* worker) {
  const uint64_t process = process_of(worker->id);
  FILE* maps = open_in_proc(worker->id, "maps");
  worker->mapping_count = 0;
  for (char text[4352]; fgets(text, sizeof text, maps);) {
    struct mapping found;
    char rights[5];
    uint64_t major, minor;
    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
    if (sscanf(text, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %" SCNx64 ":%" SCNx64 " %" SCNu64, &found.begin,
               &found.end, rights, &found.place.offset, &major, &minor, &found.place.file) != 7)
      fail("cannot read the mapping %s", text);
    found.place.device = 1 + (major << 32 | minor);
    if (rights[3] != 's') found.place = (struct place){0, process, found.begin};
    worker->mappings = reallocarray(worker->mappings, worker->mapping_count + 1, sizeof found);
    if (!worker->mappings) fail("out of memory");
    worker->mappings[worker->mapping_count++] = found;
  }
  fclose(maps);
}

static const struct mapping* find_mapping(const struct worker* worker, uint64_t address) {
  for (size_t i = 0; i < worker->mapping_count; i++) {
    if (worker->mappings[i].begin <= address && address < worker->mappings[i].end)
      return &worker->mappings[i];
  }
  return NULL;
}

static int compare_places(const void* one, const void* other) {
  return memcmp(one, other, sizeof(struct place));
}

static void note_write(struct worker* worker, uint64_t address) {
  if (!find_mapping(worker, address)) read_mappings(worker);
  const struct mapping* mapping = find_mapping(worker, address);
  if (!mapping) return; /* It will fault, and run again. */
  struct line* wanted = malloc(sizeof *wanted);
  if (!wanted) fail("out of memory");
  *wanted = (struct line){mapping->place, worker->id, false, 0};
  wanted->place.offset += (address - mapping->begin) / LINE_BYTES * LINE_BYTES;
  struct line** node = tsearch(wanted, &lines, compare_places);
  if (!node) fail("out of memory");
  struct line* line = *node;
  if (line != wanted) free(wanted);
  if (line->first_writer != worker->id && !line->is_shared) {
    line->is_shared = true;
    shared_writes += line->writes;
  }
  line->writes++;
  writes++;
  shared_writes += line->is_shared;
}

static uint64_t value_of(ZydisRegister name, const struct user_regs_struct* r) {
  const uint64_t general[] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                              r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
  if (name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15) return general[name - ZYDIS_REGISTER_RAX];
  if (name == ZYDIS_REGISTER_RIP) return r->rip;
  return name == ZYDIS_REGISTER_FS ? r->fs_base : name == ZYDIS_REGISTER_GS ? r->gs_base : 0;
}

/* Sites are patched long before anything is counted, so the code stays as it is. */
static const struct instruction* instruction_at(struct worker* worker, uint64_t address) {
  struct instruction* known = &worker->instructions[address % KEPT_INSTRUCTIONS];
  if (known->address == address) return known;
  const long code[] = {ptrace(PTRACE_PEEKTEXT, worker->id, address, NULL),
                       ptrace(PTRACE_PEEKTEXT, worker->id, address + sizeof(long), NULL)};
  ZydisDecoder decoder;
  ZydisDecodedInstruction decoded;
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, sizeof code, &decoded, operands)))
    fail("cannot decode the instruction at %#" PRIx64, address);
  *known = (struct instruction){.address = address, .length = decoded.length};
  for (const ZydisDecodedOperand* each = operands; each < operands + decoded.operand_count; each++) {
    if (each->type != ZYDIS_OPERAND_TYPE_MEMORY || !(each->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
      continue;
    known->writes = true;
    known->target = each->mem;
  }
  return known;
}

static void look_at_next_instruction(struct worker* worker) {
  struct user_regs_struct registers;
  if (ptrace(PTRACE_GETREGS, worker->id, NULL, &registers) != 0) fail("cannot read registers: %m");
  const struct instruction* next = instruction_at(worker, registers.rip);
  instructions++;
  if (!next->writes) return;
  registers.rip += next->length;
  note_write(worker, value_of(next->target.segment, &registers) + value_of(next->target.base, &registers) +
                         value_of(next->target.index, &registers) * next->target.scale +
                         next->target.disp.value);
}

static bool is_at_breakpoint(pid_t id, int status) {
  siginfo_t info;
  return status >> 8 == SIGTRAP && ptrace(PTRACE_GETSIGINFO, id, NULL, &info) == 0 &&
         info.si_code == SI_KERNEL;
}

/* Lets everything run, and `stepped` one instruction at a time. Returns the next thread that is at a
 * breakpoint, or 0 once the program has ended. */
static pid_t run_to_breakpoint(struct worker* stepped) {
  for (;;) {
    int status;
    const pid_t id = waitpid(-1, &status, __WALL);
    if (id < 0) fail("cannot wait for the program: %m");
    if (!WIFSTOPPED(status)) {
      if (id == program && status != 0) fail("the program failed");
      if (id == program) return 0;
      continue;
    }
    if (is_at_breakpoint(id, status)) return id;
    const long signal = status >> 16 != 0 || WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
    const bool steps = stepped && stepped->id == id;
    if (steps && signal == 0) look_at_next_instruction(stepped);
    ptrace(steps ? PTRACE_SINGLESTEP : PTRACE_CONT, id, NULL, signal);
  }
}

static void make_update(struct worker* worker, bool is_counted) {
  if (is_counted) look_at_next_instruction(worker);
  ptrace(is_counted ? PTRACE_SINGLESTEP : PTRACE_CONT, worker->id, NULL, NULL);
  if (run_to_breakpoint(is_counted ? worker : NULL) != worker->id) fail("the program made too few updates");
}

static void start_program(char** arguments) {
  int gate[2];
  if (pipe(gate) != 0 || (program = fork()) < 0) fail("cannot start a process: %m");
  if (program == 0) {
    close(gate[1]);
    if (read(gate[0], &(char){0}, 1) == 1) execv(arguments[0], arguments);
    fail("cannot run %s: %m", arguments[0]);
  }
  const long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;
  if (ptrace(PTRACE_SEIZE, program, NULL, options) != 0 || write(gate[1], "", 1) != 1)
    fail("cannot trace the program: %m");
}

/* Waking another CPU would take longer than a step does. */
static void share_one_cpu(long threads) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  for (long i = 0; i < threads; i++) sched_setaffinity(workers[i].id, sizeof one, &one);
}

int main(int argc, char** argv) {
  if (argc < 5) fail("the arguments are THREADS SKIPPED COUNTED PROGRAM ARGUMENT...");
  const long threads = strtol(argv[1], NULL, 10), skipped = strtol(argv[2], NULL, 10);
  const long counted = strtol(argv[3], NULL, 10);
  if (threads < 1 || threads > MAX_THREADS || skipped < 0 || counted < 1) fail("a number is out of range");
  start_program(argv + 4);
  for (struct worker* worker = workers; worker < workers + threads; worker++) {
    if (!(worker->id = run_to_breakpoint(NULL))) fail("the program has too few threads");
    worker->instructions = map_volatile(KEPT_INSTRUCTIONS * sizeof *worker->instructions);
  }
  share_one_cpu(threads);
  for (long update = 0; update < skipped + counted; update++) {
    for (long i = 0; i < threads; i++) make_update(&workers[i], update >= skipped);
  }
  for (long i = 0; i < threads; i++) ptrace(PTRACE_CONT, workers[i].id, NULL, NULL);
  if (run_to_breakpoint(NULL)) fail("the program made too many updates");
  const double updates = (double)(threads * counted);
  report_with(0, threads * counted, 0,
              (struct figure[]){{"instructions", instructions / updates},
                                {"writes", writes / updates},
                                {"shared_writes", shared_writes / updates},
                                {0}});
  return 0;
}

/* A writer that adds to two random words in each update, and starts its own readers and snapshots. Its report
 * counts only its own CPU time. The command nvthreads must be on the PATH. */
#include <fcntl.h>
#include <nvthreads.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../memory/memory.h"

enum { MAX_READERS = 64, READS = 1000, UPDATES_PER_LOOK = 16384 };

const char* nvthreads_options = "store=store";

static long pairs = 1024, warm_ups = 1000, updates = 10000, readers = 0, snapshots = 0, pause_ms = 100;
static long is_reader = 0;
static char** own_arguments;

/* The words i and pairs + i are equal outside an update. */
static uint64_t* words;
static uint64_t expected_sum;
static double longest_lag;

static pid_t reader_ids[MAX_READERS], snapshot_id;
static FILE* from_readers;

static void read_some(uint64_t round) {
  begin_update();
  for (uint64_t i = 0; i < READS; i++) {
    const uint64_t pair = below(mix(round * READS + i), pairs);
    if (words[pair] != words[pairs + pair]) fail("a reader has seen half an update");
  }
  end_update();
}

/* Prints a line when it is ready, and another with the number of states that it saw, on SIGTERM. */
static void read_until_stopped(void) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigprocmask(SIG_BLOCK, &stop, NULL);
  const struct timespec pause = {pause_ms / 1000, pause_ms % 1000 * 1000000};
  long states = 1;
  puts("0");
  fflush(stdout);
  for (uint64_t round = 0; sigtimedwait(&stop, NULL, &pause) != SIGTERM; round++) {
    const int moved = nvrefresh();
    if (moved < 0) fail("cannot refresh: %m");
    states += moved;
    read_some(round);
  }
  printf("%ld\n", states);
}

static pid_t spawn(char** arguments, int output) {
  pid_t child;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) != 0)
    fail("cannot start %s", arguments[0]);
  posix_spawn_file_actions_destroy(&actions);
  return child;
}

static void await(pid_t child) {
  int status;
  if (child > 0 && (waitpid(child, &status, 0) != child || status != 0))
    fail("a reader or a snapshot has failed");
}

static long sum_of_readers_lines(void) {
  long sum = 0;
  for (long i = 0; i < readers; i++) {
    char line[32];
    if (!fgets(line, sizeof line, from_readers)) fail("a reader has ended early");
    sum += strtol(line, NULL, 10);
  }
  return sum;
}

static void start_readers(void) {
  int ends[2];
  char size[40], pause[40];
  if (pipe2(ends, O_CLOEXEC) != 0 || !(from_readers = fdopen(ends[0], "r"))) fail("cannot make a pipe: %m");
  snprintf(size, sizeof size, "pairs=%ld", pairs);
  snprintf(pause, sizeof pause, "pause_ms=%ld", pause_ms);
  char* arguments[] = {
      "env", "-uNVTHREADS_FRESH", "NVTHREADS_READ_ONLY=1", own_arguments[0], "reader=1", size, pause, NULL};
  for (long i = 0; i < readers; i++) reader_ids[i] = spawn(arguments, ends[1]);
  close(ends[1]);
  sum_of_readers_lines();
}

/* Returns how many states they have seen in all. */
static long stop_readers(void) {
  for (long i = 0; i < readers; i++) kill(reader_ids[i], SIGTERM);
  const long states = sum_of_readers_lines();
  for (long i = 0; i < readers; i++) await(reader_ids[i]);
  return states;
}

static void start_snapshot(long number) {
  char name[40];
  snprintf(name, sizeof name, "part-%ld", number);
  await(snapshot_id);
  const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  snapshot_id = spawn((char*[]){"nvthreads", "snapshot", "store", name, NULL}, nowhere);
  close(nowhere);
}

static void update(long first, long end) {
  for (long i = first; i < end; i++) {
    const uint64_t random = mix(i), pair = below(random, pairs);
    begin_update();
    words[pair] += random;
    words[pairs + pair] += random;
    end_update();
    expected_sum += 2 * random;
    struct nvstats stats;
    if (i % UPDATES_PER_LOOK == 0 && nvstats(&stats) == 0 && stats.lag > longest_lag) longest_lag = stats.lag;
  }
}

static void warm_up(long thread) {
  (void)thread;
  update(0, warm_ups);
}

/* Each snapshot starts a part of the work. */
static void work(long thread) {
  (void)thread;
  const long parts = snapshots != 0 ? snapshots : 1;
  longest_lag = 0;
  for (long part = 0; part < parts; part++) {
    if (snapshots != 0) start_snapshot(part);
    update(warm_ups + updates * part / parts, warm_ups + updates * (part + 1) / parts);
  }
  await(snapshot_id);
}

static void write_and_report(void) {
  /* No page is a hole, which would cost nothing to keep. */
  for (long i = 0; i < 2 * pairs; i++) {
    words[i] = mix(i % pairs);
    expected_sum += words[i];
  }
  make_durable();
  start_readers();
  const double seconds = time_threads(1, warm_up, work);
  const long states = stop_readers();
  for (long i = 0; i < 2 * pairs; i++) expected_sum -= words[i];
  if (expected_sum != 0) fail("the words are wrong");
  report_with(seconds, updates, 0, (struct figure[]){{"lag", longest_lag}, {"states", states}, {0}});
}

int main(int argc, char** argv) {
  (void)argc;
  own_arguments = argv;
  parse_arguments(argv, (struct parameter[]){
                            {"pairs", &pairs, 1, 1L << 31, "pairs of words"},
                            {"warm_ups", &warm_ups, 0, 1L << 40, "updates before the clock starts"},
                            {"updates", &updates, 1, 1L << 40, "timed updates"},
                            {"readers", &readers, 0, MAX_READERS, "programs that read beside it"},
                            {"pause_ms", &pause_ms, 0, 100000, "between a reader's refreshes"},
                            {"snapshots", &snapshots, 0, 1000, "taken at even steps, and all kept"},
                            {"reader", &is_reader, 0, 1, "whether this is one of the readers"},
                            {0},
                        });
  words = open_root(2 * pairs * sizeof *words, 0);
  is_reader ? read_until_stopped() : write_and_report();
  return 0;
}

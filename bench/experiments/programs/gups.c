/* Visits spaces in turn, and in each changes random words as GUPS does. An operation is one visit.
 *
 * Filling the spaces takes longer than using them, so one run reports five parts: visits that only read a
 * word, then `few` and `many` updates to a visit by plain stores, then the same by put(). */
#include <stdbool.h>

#include "../spaces/spaces.h"

enum { PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t), STRIDE = 64 * PAGE_WORDS, PARTS = 5 };

static long spaces = 2, mebibytes = 1024, few = 1, many = 16, steps = 1000, mapping = APART;
static uint64_t words, draws, seen;
static long visited;

static uint64_t* enter_next(void) { return enter(visited++ % spaces); }

/* A switch costs by the page tables, and not by the data. So all pages are mapped, and few are written. */
static void fill(void) {
  for (long space = 0; space < spaces; space++) {
    uint64_t* table = enter_next();
    for (uint64_t at = 0; at < words; at += STRIDE) put(&table[at], &(uint64_t){mix(draws++)}, sizeof *table);
  }
  make_durable();
  for (long space = 0; space < spaces; space++) {
    const uint64_t* table = enter_next();
    for (uint64_t at = 0; at < words; at += PAGE_WORDS) seen += table[at];
  }
}

static void visit(long updates, bool declares) {
  uint64_t* table = enter_next();
  if (updates == 0) {
    seen = mix(seen ^ table[below(mix(draws++), words / STRIDE) * STRIDE]);
    return;
  }
  begin_update();
  for (long i = 0; i < updates; i++) {
    const uint64_t random = mix(draws + i);
    uint64_t* word = &table[below(random, words)];
    declares ? put(word, &(uint64_t){*word ^ random}, sizeof *word) : (void)(*word ^= random);
  }
  end_update();
  draws += updates;
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"spaces", &spaces, 2, MAX_SPACES, "spaces"},
                            {"mebibytes", &mebibytes, 1, 1L << 19, "the size of each"},
                            {"few", &few, 1, 1L << 30, "updates in a short visit"},
                            {"many", &many, 1, 1L << 30, "updates in a long visit"},
                            {"steps", &steps, 1, 1L << 40, "updates in each part that makes any"},
                            MAPPING_PARAMETER(mapping),
                            {0},
                        });
  words = (mebibytes << 20) / sizeof(uint64_t);
  open_spaces(spaces, mebibytes << 20, mapping);
  fill();
  /* A side that unmaps at each switch must not pay for the page tables that filling left. */
  visit(0, false);

  const long updates[PARTS] = {0, few, many, few, many};
  long visits[PARTS];
  double seconds[PARTS], cpu_seconds[PARTS];
  for (int part = 0; part < PARTS; part++) {
    const long wanted = steps / (part == 0 ? few : updates[part]);
    visits[part] = wanted > spaces ? wanted : spaces;
    const double cpu_start = cpu_seconds_now(), start = seconds_now();
    for (long i = 0; i < visits[part]; i++) visit(updates[part], part > 2);
    make_durable();
    seconds[part] = seconds_now() - start;
    cpu_seconds[part] = cpu_seconds_now() - cpu_start;
  }

  for (long space = 0; space < spaces; space++) seen = mix(seen ^ sum_words(enter_next(), words));
  for (int part = 0; part < PARTS; part++) {
    timed_cpu_seconds = cpu_seconds[part];
    report(seconds[part], visits[part], seen);
  }
  return 0;
}

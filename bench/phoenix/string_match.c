/* Enciphers each line of a word list, and compares it with a few enciphered keys. Our own program, modelled
 * on the pattern of Phoenix's string_match; it is not the original.
 *
 * The pattern: a mapped file that is only read, one thread for each part, and no locks. Each thread clears
 * and rewrites two small heap buffers for every word.
 */
#include "../common/files.h"
#include "../common/words.h"

enum { KEYS = 4, RECORD = 1024, SHIFT = 5, VOCABULARY = 1 << 18 };

static const size_t word_counts[SIZES] = {100000, 28000000, 168000000};
static const uint32_t key_numbers[KEYS] = {1009, 20011, 100003, 250007};

static char* keys[KEYS];

struct matches {
  uint64_t count, offset_sum;
};

struct worker {
  const char* text;
  struct range range;
  struct matches matches[KEYS];
};

static void prepare(enum size size, const char* dir) {
  FILE* file = create_input(input_path(size, dir, "words.txt"));
  struct random random = seeded(6);
  for (size_t i = 0; i < word_counts[size]; i++) {
    /* The keys come first, so that even the small list holds them. */
    char line[MAX_WORD + 1];
    size_t length = spell_word(i < KEYS ? key_numbers[i] : random_below(&random, VOCABULARY), line);
    line[length] = '\n';
    fwrite_unlocked(line, 1, length + 1, file);
  }
  close_file(file);
}

/* The result relies on its buffer being zero for a terminator. */
static void encipher(const char* word, char* enciphered) {
  for (size_t i = 0; word[i]; i++) enciphered[i] = word[i] + SHIFT;
}

static void* match_lines(void* argument) {
  struct worker* worker = argument;
  char *word = allocate(RECORD, 1), *enciphered = allocate(RECORD, 1);
  const char *next = worker->text + worker->range.begin, *end = worker->text + worker->range.end;
  while (next < end) {
    explicit_bzero(word, RECORD);
    explicit_bzero(enciphered, RECORD);
    size_t length = 0;
    for (; next + length < end && next[length] != '\n' && length < RECORD - 1; length++)
      word[length] = next[length];
    encipher(word, enciphered);
    for (int k = 0; k < KEYS; k++) {
      if (strcmp(enciphered, keys[k]) != 0) continue;
      worker->matches[k].count++;
      worker->matches[k].offset_sum += next - worker->text;
    }
    next += length + 1;
  }
  free(word);
  free(enciphered);
  return NULL;
}

static void run(enum size size, const char* dir, int threads) {
  for (int k = 0; k < KEYS; k++) {
    char word[MAX_WORD + 1] = {0};
    keys[k] = allocate_zeroed(spell_word(key_numbers[k], word) + 1, 1);
    encipher(word, keys[k]);
  }
  struct mapping list = map_input(input_path(size, dir, "words.txt"));
  struct worker* workers = allocate_zeroed(threads, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    workers[i].text = list.bytes;
    workers[i].range = lines_share_of(list.bytes, list.length, i, threads);
  }
  run_threads(threads, match_lines, workers, sizeof *workers);

  struct matches totals[KEYS] = {0};
  size_t found = 0;
  for (int k = 0; k < KEYS; k++) {
    for (int i = 0; i < threads; i++) {
      totals[k].count += workers[i].matches[k].count;
      totals[k].offset_sum += workers[i].matches[k].offset_sum;
    }
    found += totals[k].count;
    free(keys[k]);
  }
  printf("%zu matches in %zu bytes\n", found, list.length);
  print_digest(digest_bytes(0, totals, sizeof totals));
  free(workers);
  unmap_input(list);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

/* Ranks the words of a text by frequency. Our own program, modelled on the pattern of Phoenix's word_count;
 * it is not the original.
 *
 * The pattern: workers capitalise and terminate words in place, in a private mapping of the file, and count
 * them in sorted tables on the heap. Later threads merge and sort those tables, and they and main read the
 * words that the workers wrote. There are no locks.
 */
#include <ctype.h>

#include "../common/files.h"
#include "../common/words.h"
#include "sorted_table.h"

enum { BLOCK = 250000, SHOWN = 3 };

static const struct { int blocks, vocabulary_bits; } sizes[SIZES] = {{1, 11}, {100, 15}, {520, 16}};

struct counter {
  char* text;
  struct range range;
  struct table* table;
};

struct section {
  struct entry *next, *end;
};

static void prepare(enum size size, const char* dir) {
  FILE* file = create_input(input_path(size, dir, "text.txt"));
  struct random random = seeded(7);
  char* block = allocate(BLOCK, 1);
  for (int i = 0; i < sizes[size].blocks; i++) {
    fill_with_prose(&random, sizes[size].vocabulary_bits, block, BLOCK);
    fwrite(block, 1, BLOCK, file);
  }
  free(block);
  close_file(file);
}

static void* count_words(void* argument) {
  const struct counter* counter = argument;
  char *word = NULL, *end = counter->text + counter->range.end;
  for (char* at = counter->text + counter->range.begin; at < end; at++) {
    if (isalpha((unsigned char)*at)) {
      *at = toupper((unsigned char)*at);
      if (!word) word = at;
    } else if (word) {
      *at = '\0';
      find_or_insert(counter->table, word)->count++;
      word = NULL;
    }
  }
  return NULL;
}

static void add_counts(struct entry* into, const struct entry* from) { into->count += from->count; }

static struct table count_in_threads(struct mapping text, int threads) {
  struct table* tables = allocate(threads, sizeof *tables);
  struct counter* counters = allocate(threads, sizeof *counters);
  for (int i = 0; i < threads; i++) {
    tables[i] = new_table();
    counters[i] =
        (struct counter){text.bytes, lines_share_of(text.bytes, text.length, i, threads), &tables[i]};
  }
  run_threads(threads, count_words, counters, sizeof *counters);
  struct table words = merge_tables(tables, threads, add_counts);
  free(counters);
  free(tables);
  return words;
}

static int by_frequency(const void* left, const void* right) {
  const struct entry *a = left, *b = right;
  return a->count == b->count ? strcmp(a->key, b->key) : a->count > b->count ? -1 : 1;
}

static void* sort_section(void* argument) {
  const struct section* section = argument;
  qsort(section->next, section->end - section->next, sizeof(struct entry), by_frequency);
  return NULL;
}

static struct entry* rank_in_threads(struct table words, int threads) {
  struct section* sections = allocate(threads, sizeof *sections);
  for (int i = 0; i < threads; i++) {
    struct range range = share_of(words.length, i, threads);
    sections[i] = (struct section){words.entries + range.begin, words.entries + range.end};
  }
  run_threads(threads, sort_section, sections, sizeof *sections);

  struct entry* ranked = allocate(words.length, sizeof *ranked);
  for (struct entry* out = ranked;; out++) {
    struct section* first = NULL;
    for (struct section* section = sections; section < sections + threads; section++) {
      if (section->next < section->end && (!first || by_frequency(section->next, first->next) < 0))
        first = section;
    }
    if (!first) break;
    *out = *first->next++;
  }
  free(sections);
  return ranked;
}

static void run(enum size size, const char* dir, int threads) {
  struct mapping text = map_input(input_path(size, dir, "text.txt"));
  struct table words = count_in_threads(text, threads);
  struct entry* ranked = rank_in_threads(words, threads);

  size_t total = 0;
  uint64_t digest = 0;
  for (size_t i = 0; i < words.length; i++) {
    if (i < SHOWN) printf("%s %zu\n", ranked[i].key, ranked[i].count);
    total += ranked[i].count;
    digest = digest_bytes(digest + ranked[i].count, ranked[i].key, strlen(ranked[i].key));
  }
  printf("%zu words, %zu distinct\n", total, words.length);
  print_digest(digest);
  free(ranked);
  free(words.entries);
  unmap_input(text);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

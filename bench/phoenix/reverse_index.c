/* Lists, for each link in a tree of HTML pages, the pages that hold it. Our own program, modelled on the
 * pattern of Phoenix's reverse_index; it is not the original.
 *
 * The pattern: main maps each page and copies it to the heap. Workers take pages from a list under a mutex.
 * Between two locks a worker terminates a page's links in place, inserts them in its own sorted table, and
 * makes a small allocation for each: a million at the medium size. New threads then merge the tables.
 */
#include "../common/files.h"
#include "../common/words.h"
#include "sorted_table.h"

enum { PAGES_PER_FOLDER = 500, MEAN_LINKS = 128, MAX_PROSE = 80 };

static const struct { int pages, link_bits; } sizes[SIZES] = {{100, 11}, {8000, 14}, {40000, 15}};

struct page {
  struct page* next;
  char *name, *text;
};

struct reference {
  struct reference* next;
  const char* page_name;
};

static pthread_mutex_t unread_lock = PTHREAD_MUTEX_INITIALIZER;
static struct page* unread;

static struct path page_path(enum size size, const char* dir, int page) {
  return input_path(size, dir, "site/%d/%d.html", page / PAGES_PER_FOLDER, page);
}

static void write_page(FILE* file, struct random* random, int link_bits) {
  fputs("<html><body>\n", file);
  for (uint32_t links = random_below(random, 2 * MEAN_LINKS + 1); links > 0; links--) {
    char prose[MAX_PROSE], host[MAX_WORD], leaf[MAX_WORD];
    int prose_length = random_below(random, MAX_PROSE);
    fill_with_prose(random, 12, prose, prose_length);
    uint32_t link = random_rank(random, link_bits);
    int host_length = spell_word(link % 509, host), leaf_length = spell_word(link, leaf);
    fprintf(file, "<p>%.*s<a href=\"http://%.*s.example/%.*s.html\">%.*s</a></p>\n", prose_length, prose,
            host_length, host, leaf_length, leaf, leaf_length, leaf);
  }
  fputs("</body></html>\n", file);
}

static void prepare(enum size size, const char* dir) {
  struct random random = seeded(8);
  make_directory(input_path(size, dir, "site"));
  for (int page = 0; page < sizes[size].pages; page++) {
    if (page % PAGES_PER_FOLDER == 0)
      make_directory(input_path(size, dir, "site/%d", page / PAGES_PER_FOLDER));
    FILE* file = create_input(page_path(size, dir, page));
    write_page(file, &random, sizes[size].link_bits);
    close_file(file);
  }
}

static char* copy_text(const char* text, size_t length) {
  char* copy = allocate(length + 1, 1);
  memcpy(copy, text, length);
  copy[length] = '\0';
  return copy;
}

static struct page* load_pages(enum size size, const char* dir) {
  struct page *first = NULL, **tail = &first;
  for (int i = 0; i < sizes[size].pages; i++) {
    struct path path = page_path(size, dir, i);
    const char* name = basename(path.text);
    struct mapping file = map_input(path);
    struct page* page = allocate(1, sizeof *page);
    *page = (struct page){NULL, copy_text(name, strlen(name)), copy_text(file.bytes, file.length)};
    unmap_input(file);
    *tail = page;
    tail = &page->next;
  }
  return first;
}

static struct page* take_page(void) {
  pthread_mutex_lock(&unread_lock);
  struct page* page = unread;
  if (page) unread = page->next;
  pthread_mutex_unlock(&unread_lock);
  return page;
}

/* Moves past the next link and returns it, terminated in place, or returns null at the end of the text. */
static char* next_link(char** cursor) {
  static const char opening[] = "<a href=\"";
  for (char* at = *cursor; *at; at++) {
    if (*at != '<' || strncmp(at, opening, strlen(opening)) != 0) continue;
    char *link = at + strlen(opening), *quote = strchr(link, '"');
    if (!quote) break;
    *quote = '\0';
    *cursor = quote + 1;
    return link;
  }
  return NULL;
}

static void* index_pages(void* table) {
  for (struct page* page; (page = take_page());) {
    for (char *cursor = page->text, *link; (link = next_link(&cursor));) {
      struct entry* entry = find_or_insert(table, link);
      struct reference* reference = allocate(1, sizeof *reference);
      *reference = (struct reference){entry->list, page->name};
      entry->list = reference;
    }
  }
  return NULL;
}

static void join_lists(struct entry* into, const struct entry* from) {
  struct reference* last = from->list;
  while (last->next) last = last->next;
  last->next = into->list;
  into->list = from->list;
}

static void report_and_free(struct table links) {
  size_t references = 0;
  uint64_t digest = 0;
  for (const struct entry* link = links.entries; link < links.entries + links.length; link++) {
    /* A sum, because the order of a list depends on which worker took which page. */
    for (struct reference *reference = link->list, *next; reference; reference = next, references++) {
      digest += digest_bytes(0, reference->page_name, strlen(reference->page_name));
      next = reference->next;
      free(reference);
    }
    digest = digest_bytes(digest, link->key, strlen(link->key));
  }
  printf("%zu references to %zu links\n", references, links.length);
  print_digest(digest);
  free(links.entries);
}

static void run(enum size size, const char* dir, int threads) {
  struct page* pages = unread = load_pages(size, dir);
  struct table* tables = allocate(threads, sizeof *tables);
  for (int i = 0; i < threads; i++) tables[i] = new_table();
  run_threads(threads, index_pages, tables, sizeof *tables);
  report_and_free(merge_tables(tables, threads, join_lists));

  free(tables);
  for (struct page* next; pages; pages = next) {
    next = pages->next;
    free(pages->name);
    free(pages->text);
    free(pages);
  }
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

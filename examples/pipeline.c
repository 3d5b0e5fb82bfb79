/* A tree that one program builds in a space, and another reads where it lies.
 *
 *   export NVTHREADS_STORE=words.nvstore
 *   cp pipeline reader                 a program is known by its path, so a copy is another program
 *   ./pipeline ./reader <text          counts the words in a new space, and lets the reader in
 *   ./reader                           prints the words of each space that it may enter
 *
 * Nothing is serialised or copied between the two. Building is one region, so after a crash the reader finds
 * no half-built space.
 */
#include <petamem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
  struct node *left, *right;
  long count;
  char word[];
};

static void require(bool succeeded, const char* what) {
  if (succeeded) return;
  perror(what);
  _Exit(1); /* Unlike exit(), this loses the unfinished region. */
}

static void count_word(int space, struct node** link, const char* word) {
  for (int order; *link && (order = strcmp(word, (*link)->word)) != 0;)
    link = order < 0 ? &(*link)->left : &(*link)->right;
  if (!*link) {
    *link = petamem_malloc(NULL, space, sizeof **link + strlen(word) + 1);
    require(*link, "pipeline: petamem_malloc");
    memcpy((*link)->word, word, strlen(word) + 1);
  }
  (*link)->count++;
}

static void build(const char* reader) {
  const int home = petamem_main_init();
  nvbegin();
  const int space = petamem_create();
  require(space >= 0 && petamem_switch_ams(home, space) == 0, "pipeline: a new space");
  require(petamem_grant(space, reader) == 0, reader);
  struct node** top = petamem_malloc("words", space, sizeof *top);
  require(top, "pipeline: petamem_malloc");
  for (char word[64]; scanf("%63s", word) == 1;) count_word(space, top, word);
  nvend();
  require(petamem_persist() == 0, "pipeline: petamem_persist");
}

static void print_words(const struct node* node) {
  for (; node; node = node->right) {
    print_words(node->left);
    printf(" %s=%ld", node->word, node->count);
  }
}

static void read_all(void) {
  int* spaces;
  const int count = petamem_recover(&spaces);
  require(count >= 0, "pipeline: petamem_recover");
  for (int i = 0; i < count; i++) {
    void* top;
    if (petamem_recover_var("words", spaces[i], sizeof(struct node*), &top) != 0) continue;
    /* All spaces lie at the same addresses, so a pointer means nothing until the thread is in its space. */
    require(petamem_switch_ams(petamem_get_id(), spaces[i]) == 0, "pipeline: petamem_switch_ams");
    printf("space %d:", spaces[i]);
    print_words(*(struct node**)top);
    putchar('\n');
  }
  free(spaces);
}

int main(int argc, char** argv) {
  argc > 1 ? build(argv[1]) : read_all();
  return 0;
}

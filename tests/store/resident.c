/* Keeps a list in a store that other programs use too. tenant.c is the same with nvrecovery.h.
 *
 *   resident NAME          adds a node to the list of that name, and prints its length
 *   resident NAME crash    then is killed
 *   resident NAME malloc   takes the node from malloc
 *   resident NAME move     only moves the root and the first node
 */
#include <nvthreads.h>

#include "../support/check.h"

struct node {
  struct node* next;
  size_t size;
  char filling[];
};

struct list {
  struct node* first;
  long length;
};

static void move(struct list* list) {
  nvbegin();
  CHECK((list->first = nvrealloc(list->first, MIB)));
  CHECK((list = nvrealloc(list, MIB)) && nvrealloc(list, sizeof *list));
  nvend();
}

int main(int argc, char** argv) {
  CHECK(argc > 1);
  const char* action = argc > 2 ? argv[2] : "";
  struct list* list = nvlookup(argv[1]);
  if (strcmp(action, "move") == 0) {
    move(list);
    return 0;
  }
  const long found_length = list != NULL ? list->length : 0;
  CHECK((list = nvmalloc(sizeof *list, argv[1])) && list->length == found_length);
  long left = list->length;
  for (const struct node* node = list->first; node != NULL; node = node->next)
    CHECK(has_pattern(node->filling, node->size, --left));
  CHECK(left == 0);

  const size_t size = list->length % 2 == 0 ? 100 : 20 * KIB;
  nvbegin();
  struct node* node =
      strcmp(action, "malloc") == 0 ? malloc(sizeof *node + size) : nvmalloc(sizeof *node + size, NULL);
  CHECK(node != NULL);
  node->next = list->first;
  node->size = size;
  fill_pattern(node->filling, size, list->length++);
  list->first = node;
  nvend();
#ifdef CREATE_MORE
  CREATE_MORE(argv[1]);
#endif
  CHECK(nvsync() == 0);
  printf("%ld%s\n", list->length, nvcrashed() ? ", after a crash" : "");
  fflush(stdout);
  if (strcmp(action, "crash") == 0) crash();
  return 0;
}

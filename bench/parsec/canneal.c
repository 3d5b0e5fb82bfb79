/* Shortens the wiring of a chip by simulated annealing. Our own program, modelled on the pattern of PARSEC's
 * canneal; it is not the original.
 *
 * The pattern: main parses a netlist into many small allocations. Threads then swap the places of random
 * elements, all over the heap, by compare-and-swap and without locks, and meet at a barrier after each
 * temperature.
 *
 * The placement depends on the schedule, so the program checks it and prints only what it has verified. Where
 * threads do not see each other's swaps at once, two elements end up in one place, and the check fails.
 */
#include <math.h>
#include <search.h>
#include <stdatomic.h>

#include "../common/files.h"
#include "../common/random.h"

enum { INPUTS = 5, REACH = 8, NAME = 12, LEAST_SAVING_PERCENT = 20 };

/* Set in a place while its element is being swapped. */
static const uint32_t BUSY = 1U << 31;

/* The grid's side is a power of two, so that any bits name a place on it. */
static const struct shape {
  int side_bits, temperatures, moves_per_temperature;
} sizes[SIZES] = {{5, 16, 2000}, {8, 128, 15000}, {9, 384, 15000}};

struct element {
  char name[NAME]; /* First, so that a name is a key for its element. */
  _Atomic uint32_t place;
  uint32_t degree, capacity;
  struct element** neighbours;
};

struct worker {
  int number, moves;
};

static struct shape shape;
static struct element* elements;
static uint32_t element_count;
static pthread_barrier_t barrier;

static uint32_t* shuffled(uint32_t count, struct random* random) {
  uint32_t* order = allocate_zeroed(count, sizeof *order);
  for (uint32_t i = 0; i < count; i++) {
    uint32_t other = random_below(random, i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  return order;
}

/* Wires join elements that are near on a hidden grid, so a good placement exists. */
static void prepare(enum size size, const char* dir) {
  uint32_t side = 1U << sizes[size].side_bits, count = side * side;
  FILE* file = create_input(input_path(size, dir, "netlist.txt"));
  struct random random = seeded(11);
  uint32_t* order = shuffled(count, &random);
  for (uint32_t i = 0; i < count; i++) {
    fprintf(file, "e%x", order[i]);
    for (int input = 0; input < INPUTS; input++) {
      uint32_t x = (order[i] + 1 + random_below(&random, REACH)) % side;
      uint32_t y = (order[i] / side + random_below(&random, REACH)) % side;
      fprintf(file, " e%x", y * side + x);
    }
    fputc('\n', file);
  }
  free(order);
  close_file(file);
}

static int by_name(const void* left, const void* right) { return strcmp(left, right); }

static void leave_alone(void* element) { (void)element; }

static struct element* read_element(FILE* file, void** names, uint32_t* known) {
  char name[NAME];
  if (fscanf(file, "%11s", name) != 1) fail("the netlist ends too soon");
  struct element** found = tfind(name, names, by_name);
  if (found) return *found;
  if (*known == element_count) fail("the netlist has too many elements");
  struct element* element = &elements[(*known)++];
  strcpy(element->name, name);
  if (!tsearch(element, names, by_name)) fail("out of memory");
  return element;
}

static void add_neighbour(struct element* element, struct element* neighbour) {
  if (element->degree == element->capacity) {
    element->capacity = element->capacity ? 2 * element->capacity : 2;
    element->neighbours = reallocate(element->neighbours, element->capacity, sizeof *element->neighbours);
  }
  element->neighbours[element->degree++] = neighbour;
}

static void read_netlist(struct path path) {
  FILE* file = open_input(path);
  void* names = NULL;
  uint32_t known = 0;
  for (uint32_t i = 0; i < element_count; i++) {
    struct element* element = read_element(file, &names, &known);
    for (int input = 0; input < INPUTS; input++) {
      struct element* source = read_element(file, &names, &known);
      add_neighbour(element, source);
      add_neighbour(source, element);
    }
  }
  tdestroy(names, leave_alone);
  close_file(file);
}

/* Relaxed, because a stale place only makes a move a little less wise. */
static uint32_t place_of(const struct element* element) {
  return atomic_load_explicit(&element->place, memory_order_relaxed) & (element_count - 1);
}

static long wire_length_at(const struct element* element, uint32_t place) {
  int bits = shape.side_bits, mask = (1 << bits) - 1, x = place & mask, y = place >> bits;
  long length = 0;
  for (uint32_t i = 0; i < element->degree; i++) {
    int other = place_of(element->neighbours[i]);
    length += abs(x - (other & mask)) + abs(y - (other >> bits));
  }
  return length;
}

/* Gives up if either element has moved or is moving, so that no thread ever waits for another. */
static void try_swap(struct element* a, uint32_t a_place, struct element* b, uint32_t b_place) {
  if (!atomic_compare_exchange_strong(&a->place, &a_place, a_place | BUSY)) return;
  bool swapped = atomic_compare_exchange_strong(&b->place, &b_place, a_place);
  atomic_store_explicit(&a->place, swapped ? b_place : a_place, memory_order_release);
}

static void* anneal(void* argument) {
  const struct worker* worker = argument;
  struct random random = seeded(100 + worker->number);
  struct element* b = &elements[random_below(&random, element_count)];
  double temperature = 4 << shape.side_bits;
  for (int step = 0; step < shape.temperatures; step++) {
    temperature /= 1.5;
    for (int move = 0; move < worker->moves; move++) {
      /* Keeping one element of the last pair halves the cache misses. */
      struct element* a = b;
      b = &elements[random_below(&random, element_count)];
      uint32_t a_place = place_of(a), b_place = place_of(b);
      long growth = wire_length_at(a, b_place) - wire_length_at(a, a_place) + wire_length_at(b, a_place) -
                    wire_length_at(b, b_place);
      if (growth < 0 || random_unit(&random) < exp(-growth / temperature)) try_swap(a, a_place, b, b_place);
    }
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

static long total_wire_length(void) {
  long length = 0;
  for (uint32_t i = 0; i < element_count; i++) length += wire_length_at(&elements[i], place_of(&elements[i]));
  return length / 2;
}

static void check_placement(long length_before) {
  bool* taken = allocate_zeroed(element_count, sizeof *taken);
  uint32_t misplaced = 0;
  for (uint32_t i = 0; i < element_count; i++) {
    uint32_t place = elements[i].place;
    if (place >= element_count || taken[place]) {
      misplaced++;
    } else {
      taken[place] = true;
    }
  }
  free(taken);
  if (misplaced > 0)
    fail("the placement is no permutation: %u elements have no place of their own", misplaced);

  double saving = 100 - 100.0 * total_wire_length() / length_before;
  if (saving < LEAST_SAVING_PERCENT) fail("the wiring is only %.1f%% shorter", saving);
}

static uint64_t digest_netlist(void) {
  uint64_t digest = 0;
  for (const struct element* element = elements; element < elements + element_count; element++) {
    for (uint32_t i = 0; i < element->degree; i++)
      digest = scramble(digest + (element->neighbours[i] - elements));
    digest = digest_bytes(digest, element->name, NAME);
  }
  return digest;
}

static void run(enum size size, const char* dir, int threads) {
  shape = sizes[size];
  element_count = 1U << 2 * shape.side_bits;
  elements = allocate_zeroed(element_count, sizeof *elements);
  read_netlist(input_path(size, dir, "netlist.txt"));
  struct random random = seeded(12);
  uint32_t* places = shuffled(element_count, &random);
  for (uint32_t i = 0; i < element_count; i++) atomic_init(&elements[i].place, places[i]);
  free(places);
  long length_before = total_wire_length();

  struct worker workers[MAX_THREADS];
  for (int i = 0; i < threads; i++) workers[i] = (struct worker){i, shape.moves_per_temperature / threads};
  pthread_barrier_init(&barrier, NULL, threads);
  run_threads(threads, anneal, workers, sizeof *workers);
  pthread_barrier_destroy(&barrier);

  check_placement(length_before);
  printf("%u elements, each in a place of its own\n", element_count);
  printf("wiring at least %d%% shorter than %ld\n", LEAST_SAVING_PERCENT, length_before);
  print_digest(digest_netlist());
  for (uint32_t i = 0; i < element_count; i++) free(elements[i].neighbours);
  free(elements);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

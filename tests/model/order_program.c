/* Scenarios in which threads hand persistent data over by atomics. See actor.h. */
#include "pool.h"

struct node {
  uint64_t next;
  uint64_t words[];
};

static uint64_t load(const uint64_t* word) { return __atomic_load_n(word, __ATOMIC_SEQ_CST); }

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it */
static bool swap_if(uint64_t* word, uint64_t old, uint64_t value) {
  return __atomic_compare_exchange_n(word, &old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* A word that holds a pointer counts its changes in its top bits, so that it only ever grows. */
enum { TAG_SHIFT = 48 };

static struct node* node_in(uint64_t word) { return (struct node*)(word & ((1ULL << TAG_SHIFT) - 1)); }

static uint64_t successor(uint64_t word, const struct node* node) {
  return ((word >> TAG_SHIFT) + 1) << TAG_SHIFT | (uintptr_t)node;
}

static uint64_t maker_of(const struct node* node) { return ~node->words[0]; }

static struct node* make_node(struct actor* self, bool is_named) {
  static const uint64_t counts[] = {3, 3, 3, 3, 3, 29, 29, 29, 29, 29, 29, 29, 29, 600, 600, MOST_DEED_WORDS};
  const uint64_t count = counts[below(self, COUNT(counts))];
  const uint64_t number = record_fill(self, NULL, count);
  char name[40];
  snprintf(name, sizeof name, DEED_NAME, number);
  struct node* node = nvmalloc(sizeof *node + count * sizeof *node->words, is_named ? name : NULL);
  CHECK(node);
  struct deed* deed = &chronicle->deeds[number];
  deed->block = (uintptr_t)node;
  deed->address = (uintptr_t)node->words;
  dawdle(self);
  write_words(self, number, ANY_STORES);
  /* The name comes first in the program, and yet must not be recovered without the words. */
  if (is_named) record(self, (struct deed){.names = number});
  return node;
}

static void read_node(struct actor* self, const struct node* node) {
  CHECK(maker_of(node) < MOST_DEEDS);
  const struct deed* deed = &chronicle->deeds[maker_of(node)];
  for (uint64_t i = 0; i < deed->words; i++) CHECK(node->words[i] == deed_word(deed->value, i));
  struct past past = deed->needs;
  past.deeds[deed->actor] = maker_of(node);
  learn(self, &past);
}

/* The thread's last deed has unlinked the node. */
static void free_node(struct actor* self, struct node* node) {
  struct deed* deed = &chronicle->deeds[maker_of(node)];
  deed->replaced_by = self->past.deeds[self->index];
  nvfree(node);
  if (self->region != 0) {
    deed->freed_by = deed->replaced_by;
    return;
  }
  uint64_t* count = &world->links[self->index][0];
  deed->freed_by = record_raise(self, count, __atomic_add_fetch(count, 1, __ATOMIC_SEQ_CST));
}

static void take_ticket(struct actor* self) {
  uint64_t* ticket = &world->tickets[below(self, TICKETS)];
  uint64_t seen = load(ticket);
  if (below(self, 2) == 0)
    seen = __atomic_fetch_add(ticket, 1, __ATOMIC_SEQ_CST);
  else
    while (!swap_if(ticket, seen, seen + 1)) seen = load(ticket);
  record_raise(self, ticket, seen + 1);
}

static void add_to_tally(struct actor* self) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  CHECK(pthread_mutex_lock(&lock) == 0);
  world->tally++;
  record_raise(self, &world->tally, world->tally);
  CHECK(pthread_mutex_unlock(&lock) == 0);
}

/* Regions under different locks take tickets from the same words, and nothing is written outside a region.
 * An inner lock makes some of them publish early, and some end while they depend on an open one. */
static void tickets(struct actor* self) {
  for (uint64_t round = 0; round < rounds; round++) {
    begin_region(self);
    write_note(self, 0);
    for (uint64_t left = 1 + below(self, 2); left > 0; left--) {
      if (below(self, 4) == 0)
        add_to_tally(self);
      else
        take_ticket(self);
      dawdle(self);
    }
    if (below(self, 2) == 0) write_note(self, 1);
    end_region(self);
    sync_at_times(self);
    usleep(below(self, 600));
  }
}

/* The same words are also raised outside any region, by a thread that never releases. */
static void loose_tickets(struct actor* self) {
  if (self->index != 0) return tickets(self);
  for (uint64_t round = 0; round < 3 * rounds; round++) {
    take_ticket(self);
    usleep(below(self, 300));
  }
}

static void raise_tally(struct actor* self) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static struct past of_last_holder;
  CHECK(pthread_mutex_lock(&lock) == 0);
  const uint64_t outer = self->region;
  if (outer == 0) self->region = take_number(&chronicle->last_region);
  learn(self, &of_last_holder);
  world->tally++;
  record_raise(self, &world->tally, world->tally);
  write_note(self, 1);
  of_last_holder = self->past;
  CHECK(pthread_mutex_unlock(&lock) == 0);
  self->region = outer;
  if (syncs_at_unlock && outer == 0) acknowledge(self);
}

/* Most regions have one lock, and on persistent memory commit in lanes. Now and then a ticket needs the log's
 * lock, or an inner lock makes others depend on a region that stays open. */
static void short_regions(struct actor* self) {
  for (uint64_t round = 0; round < 4 * rounds; round++) {
    if (below(self, 60) == 0) take_ticket(self);
    if (below(self, 2) == 0) {
      raise_tally(self);
    } else {
      begin_region(self);
      write_note(self, 0);
      if (below(self, 30) == 0) take_ticket(self);
      if (below(self, 30) == 0) {
        raise_tally(self);
        usleep(below(self, 4000));
      }
      end_region(self);
    }
    sync_at_times(self);
  }
}

static void fill_array(struct actor* self, enum stores stores) {
  if (self->index == BYSTANDER) return stand_by(self, &pool.is_closed);
  if (self->index != MASTER) return serve_pool(self);
  pool.stores = stores;
  lead_pool(self, order_by_atomics);
}

static void small_array(struct actor* self) { fill_array(self, SMALL_STORES); }
static void dense_array(struct actor* self) { fill_array(self, DENSE_STORES); }

static void record_if_persistent(struct actor* self, const uint64_t* mailbox, uint64_t value) {
  if (mailbox >= world->mailboxes && mailbox < world->mailboxes + MAILBOXES)
    record_raise(self, mailbox, value);
}

static void post(struct actor* self, uint64_t* mailboxes, const struct node* node) {
  for (;; nap()) {
    for (uint64_t* mailbox = mailboxes; mailbox < mailboxes + MAILBOXES; mailbox++) {
      const uint64_t seen = load(mailbox);
      if (node_in(seen) || !swap_if(mailbox, seen, successor(seen, node))) continue;
      return record_if_persistent(self, mailbox, successor(seen, node));
    }
  }
}

static struct node* collect(struct actor* self, uint64_t* mailboxes) {
  for (;; nap()) {
    for (uint64_t* mailbox = mailboxes; mailbox < mailboxes + MAILBOXES; mailbox++) {
      const uint64_t seen = load(mailbox);
      if (!node_in(seen) || !swap_if(mailbox, seen, successor(seen, NULL))) continue;
      record_if_persistent(self, mailbox, successor(seen, NULL));
      read_node(self, node_in(seen));
      return node_in(seen);
    }
  }
}

/* The node that it displaces is freed, and so its block is soon filled again outside any region. */
static void link_node(struct actor* self, const struct node* node) {
  uint64_t* link = &world->links[self->index][below(self, LINKS)];
  struct node* old = node_in(*link);
  *link = successor(*link, node);
  record_raise(self, link, *link);
  if (old) free_node(self, old);
}

/* Two threads fill nodes and never release. Two link them under locks, and collect them before or inside the
 * region. */
static void pass_nodes(struct actor* self, uint64_t* mailboxes) {
  for (uint64_t round = 0; round < rounds; round++) {
    if (self->index < ACTORS / 2) {
      post(self, mailboxes, make_node(self, false));
      continue;
    }
    const struct node* node = below(self, 2) == 0 ? collect(self, mailboxes) : NULL;
    begin_region(self);
    link_node(self, node ? node : collect(self, mailboxes));
    dawdle(self);
    end_region(self);
    sync_at_times(self);
  }
}

static void volatile_queue(struct actor* self) {
  static uint64_t mailboxes[MAILBOXES];
  pass_nodes(self, mailboxes);
}

static void persistent_queue(struct actor* self) { pass_nodes(self, world->mailboxes); }

/* Two threads name objects and fill them outside any region, while two commit. */
static void names(struct actor* self) {
  static atomic_bool is_over;
  if (self->index >= ACTORS / 2) return stand_by(self, &is_over);
  for (uint64_t round = 0; round < rounds / 2; round++) {
    make_node(self, true);
    if (below(self, 2) == 0) {
      sync_now(self);
    } else {
      begin_region(self);
      write_note(self, 0);
      end_region(self);
    }
  }
  is_over = true;
}

static void push(struct actor* self, struct node* node) {
  const uint64_t maker = maker_of(node);
  uint64_t top, next;
  do {
    top = load(&world->top);
    next = successor(top, node_in(top));
    __atomic_store_n(&node->next, next, __ATOMIC_RELAXED);
  } while (!swap_if(&world->top, top, successor(top, node)));
  record(self, (struct deed){.address = (uintptr_t)&node->next, .words = 1, .value = next, .within = maker});
  record_raise(self, &world->top, successor(top, node));
}

/* Only one thread pops, so the top node cannot be freed while it looks. */
static void pop(struct actor* self) {
  uint64_t top, rest;
  do {
    while (!node_in(top = load(&world->top))) nap();
    rest = successor(top, node_in(load(&node_in(top)->next)));
  } while (!swap_if(&world->top, top, rest));
  record_raise(self, &world->top, rest);
  read_node(self, node_in(top));
  free_node(self, node_in(top));
}

/* No lock is ever taken. Two of the three threads that push never release. */
static void lock_free_stack(struct actor* self) {
  for (uint64_t round = 0; round < (self->index == 0 ? 2 * rounds : rounds); round++) {
    if (self->index == 0)
      pop(self);
    else
      push(self, make_node(self, false));
    if (self->index < 2 && below(self, 2) == 0) sync_now(self);
  }
}

static const struct scenario {
  const char* name;
  void (*act)(struct actor*);
} scenarios[] = {CASE(tickets),     CASE(loose_tickets),   CASE(small_array),
                 CASE(dense_array), CASE(volatile_queue),  CASE(persistent_queue),
                 CASE(names),       CASE(lock_free_stack), CASE(short_regions)};

static const struct scenario* scenario = scenarios;

/* The end of a thread is a release, so none ends before all have finished. */
static void* act(void* index) {
  static atomic_int finished;
  scenario->act(&actors[(uintptr_t)index]);
  finished++;
  while (finished < ACTORS) nap();
  return NULL;
}

int main(int argc, char** argv) {
  open_chronicle(argc, argv);
  while (strcmp(scenario->name, argv[6]) != 0) CHECK(++scenario < scenarios + COUNT(scenarios));
  pthread_t threads[ACTORS];
  for (int i = 0; i < ACTORS; i++) threads[i] = start_thread(act, i);
  for (int i = 0; i < ACTORS; i++) join_thread(threads[i]);
  return end_program(argv);
}

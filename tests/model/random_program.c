/* A random program of nested and chained locks, waits, allocations, frees, names and aborts. See history.h.
 *
 *   random_program HISTORY TRACE SEED REGIONS exit|crash
 */
#include <fcntl.h>
#include <nvthreads.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "../support/check.h"
#include "history.h"

struct thread {
  uint64_t index, random, step, serial;
  bool wrote; /* In this region. */
};

static struct history* history;
static struct world* world;
static pthread_mutex_t locks[CELLS];
static pthread_cond_t changed[CELLS];
static const char* trace;
static uint64_t seed, regions;
static bool can_abort, syncs_at_unlock;

static uint64_t below(struct thread* self, uint64_t limit) { return scramble(self->random++) % limit; }

static uint64_t trace_size(void) {
  struct stat status;
  CHECK(stat(trace, &status) == 0);
  return status.st_size;
}

static void promise(const struct thread* self) {
  uint64_t* count = &history->threads[self->index].count;
  if (*count == MOST_PROMISES) return;
  history->threads[self->index].promises[*count] = (struct promise){trace_size(), self->step, self->serial};
  ++*count;
}

static const char* name_of(char name[100], uint64_t kind, int cell) {
  snprintf(name, 100, block_names[kind], cell);
  return kind ? name : NULL;
}

static void replace_block(struct thread* self, int cell) {
  static const uint64_t limits[] = {64, 64, 2000, 2000, 2000, 16000, LARGEST_FILLED, 3 * MIB};
  struct block* block = &world->cells[cell].block;
  char name[100];
  nvfree((void*)block->address);
  *block = (struct block){0};
  if (below(self, 4) == 0) return;
  block->size = block->filled = 8 + below(self, limits[below(self, COUNT(limits))]) / 8 * 8;
  block->seed = below(self, UINT64_MAX);
  block->name = below(self, 3);
  uint64_t* words = nvmalloc(block->size, name_of(name, block->name, cell));
  CHECK((block->address = (uintptr_t)words));
  const uint64_t count = block->size / 8;
  for (uint64_t i = 0; i<count; i += block->size> LARGEST_FILLED ? count - 1 : 1)
    words[i] = word_of(block->seed, i);
}

static void change_block(struct thread* self, int cell) {
  struct block* block = &world->cells[cell].block;
  const uint64_t dice = below(self, 4);
  char from[100], to[100];
  if (dice == 0 && block->address) {
    block->size += 8 * below(self, 500);
    CHECK((block->address = (uintptr_t)nvrealloc((void*)block->address, block->size)));
  } else if (dice == 1 && block->name) {
    CHECK(nvrename(name_of(from, block->name, cell), name_of(to, 3 - block->name, cell)) == 0);
    block->name = 3 - block->name;
  } else {
    replace_block(self, cell);
  }
}

static void scribble(struct thread* self, int cell, struct visit_record* access) {
  access->offset = below(self, CELL_BYTES);
  access->length =
      1 + below(self, below(self, 2) ? 1 + (CELL_BYTES - access->offset) / 64 : CELL_BYTES - access->offset);
  access->seed = below(self, UINT64_MAX);
  uint8_t bytes[CELL_BYTES];
  for (uint64_t i = 0; i < access->length; i++) bytes[i] = word_of(access->seed, i) >> 56;
  uint8_t* place = world->cells[cell].bytes + access->offset;
  below(self, 2) ? nvwrite(place, bytes, access->length) : (void)memcpy(place, bytes, access->length);
  if (below(self, 3) == 0) change_block(self, cell);
}

static void visit(struct thread* self, int cell, bool writes) {
  struct visit_record access = {self->index, self->step + 1, ++self->serial, writes, 0, 0, 0, {0}};
  if (writes && !self->wrote) world->steps[self->index] = self->step + 1;
  self->wrote |= writes;
  if (writes) scribble(self, cell, &access);
  access.block = world->cells[cell].block;
  uint64_t* count = &history->cells[cell].count;
  CHECK(*count < MOST_ACCESSES);
  history->cells[cell].accesses[*count] = access;
  ++*count;
}

/* Leaves nothing for the model to know of. */
static void change_and_abort(struct thread* self, int cell, int depth) {
  struct visit_record ignored;
  nvbegin();
  for (uint64_t left = 1 + below(self, 3); left > 0; left--) {
    scribble(self, cell, &ignored);
    if (depth < 2 && below(self, 3) == 0) change_and_abort(self, cell, depth + 1);
  }
  nvabort();
}

static void end_step(struct thread* self) {
  self->step += self->wrote;
  self->wrote = false;
}

static void wait_briefly(struct thread* self, int cell, bool ends_region) {
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  until.tv_nsec = until.tv_nsec < 999700000 ? until.tv_nsec + 200000 : until.tv_nsec;
  if (ends_region) end_step(self);
  pthread_cond_timedwait(&changed[cell], &locks[cell], &until);
}

/* Locks are taken in ascending order, and dropped in any. */
static void make_region(struct thread* self) {
  const bool writes = below(self, 8) != 0;
  int held[CELLS], count = 0;
  if (writes) world->intents[self->index] = self->step + 1;
  for (int cell = below(self, CELLS), first = cell; cell < CELLS; cell += 1 + below(self, CELLS / 2)) {
    CHECK(pthread_mutex_lock(&locks[held[count++] = cell]) == 0);
    if (can_abort && cell == first && below(self, 6) == 0) change_and_abort(self, cell, 0);
    visit(self, cell, writes && below(self, 4) != 0);
    if (below(self, 10) == 0) wait_briefly(self, cell, count == 1), visit(self, cell, writes);
    pthread_cond_signal(&changed[cell]);
    if (count > 1 && below(self, 2) == 0) {
      const int dropped = below(self, count - 1);
      CHECK(pthread_mutex_unlock(&locks[held[dropped]]) == 0);
      for (int i = dropped + 1; i < count; i++) held[i - 1] = held[i];
      count--;
      /* Long enough for the log to be truncated around the open region. */
      if (below(self, 12) == 0) usleep(below(self, 20000));
    }
  }
  while (count > 1) CHECK(pthread_mutex_unlock(&locks[held[--count]]) == 0);
  const bool wrote = self->wrote;
  CHECK(pthread_mutex_unlock(&locks[held[0]]) == 0);
  end_step(self);
  if (syncs_at_unlock && wrote) promise(self);
}

static void* work(void* argument) {
  const uint64_t index = (uintptr_t)argument;
  struct thread self = {index, scramble(seed * THREADS + index), world->steps[index], 0, false};
  for (uint64_t made = 0; made < regions; made++) {
    make_region(&self);
    if (below(&self, 8) != 0) continue;
    if (nvsync() == 0)
      promise(&self);
    else
      CHECK(errno == EBUSY || errno == EIO || errno == ENOSPC);
  }
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc == 6);
  history = mmap(NULL, sizeof *history, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
  CHECK(history != MAP_FAILED);
  trace = argv[2];
  seed = strtoull(argv[3], NULL, 10);
  regions = strtoull(argv[4], NULL, 10);
  can_abort = strcmp(getenv("NVTHREADS_PAGES"), "shared") != 0;
  syncs_at_unlock = strcmp(getenv("NVTHREADS_SYNC"), "unlock") == 0;

  const struct world* found = nvlookup("world");
  if (found) history->found = *found;
  history->opened_at = trace_size();
  CHECK((world = nvmalloc(sizeof *world, "world")));
  if (nvsync() == 0) history->created_at = trace_size();
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, i);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  if (strcmp(argv[5], "crash") == 0) crash();
  return 0;
}

/* Compresses a file, and stores each repeated chunk once. Our own program, modelled on the pattern of
 * PARSEC's dedup; it is not the original.
 *
 * The pattern: a pipeline over queues with a mutex and condition variables, which pass chunks in batches
 * of 20.
 *
 *   fragment (1 thread) -> refine (N) -> deduplicate (N) -> compress (N) -> write in order (1)
 *
 * Duplicates skip compression. The input is read onto the heap, and every chunk is allocated by one thread
 * and freed by another. The table of fingerprints has a lock for each bucket, and each entry has a condition
 * variable.
 *
 * The archive is a row of records. Each is a 32-bit length and that much raw DEFLATE, or 0 and the SHA-1 of
 * an earlier chunk.
 */
#include "../common/files.h"
#include "../common/words.h"
#include "deflate.h"
#include "queue.h"
#include "sha1.h"

enum { BATCH = 20, BUCKETS = 1 << 16, MIB = 1 << 20 };
enum { MIN_FRAGMENT = 2 * MIB, MIN_CHUNK = 512, WINDOW = 64, BOUNDARY_BITS = 12 };
enum { MAX_MEMBER = 200000 };

static const size_t input_lengths[SIZES] = {MIB, 80 * MIB, 480 * MIB};

struct bucket {
  pthread_mutex_t lock;
  struct content* first;
};

/* What all chunks with one fingerprint share. */
struct content {
  struct content* next;
  struct fingerprint fingerprint;
  pthread_cond_t compressed;
  uint8_t* packed; /* Set under the bucket's lock. */
  uint32_t packed_length;
  bool written; /* Only the last stage uses it. */
};

/* A fragment, or a chunk of one. */
struct piece {
  uint8_t* bytes;
  size_t length, fragment, index;
  bool ends_fragment;
  struct content* content;
};

struct batch {
  struct queue* queue;
  void* items[BATCH];
  size_t count, next;
};

/* The chunks of one fragment that have reached the last stage, by index. */
struct arrivals {
  struct piece** chunks;
  size_t capacity;
};

struct archive {
  FILE* file;
  size_t chunks, distinct, length;
  uint64_t digest;
};

static uint8_t* input;
static size_t input_length;
static uint64_t gear[256];
static struct bucket* buckets;
static struct queue *to_refine, *to_deduplicate, *to_compress, *to_write;

/* Like a backup: members that are text, or will not compress, or repeat earlier bytes at another alignment.
 */
static void prepare(enum size size, const char* dir) {
  size_t length = input_lengths[size];
  char* bytes = allocate(length, 1);
  struct random random = seeded(15);
  for (size_t at = 0, member; at < length; at += member) {
    member = 1 + random_below(&random, MAX_MEMBER);
    if (member > length - at) member = length - at;
    uint32_t kind = random_below(&random, 10);
    if (kind < 5 && at > member) {
      memcpy(bytes + at, bytes + random_below(&random, at - member), member);
    } else if (kind < 8) {
      fill_with_prose(&random, 12, bytes + at, member);
    } else {
      for (size_t i = 0; i < member; i++) bytes[at + i] = random_bits(&random);
    }
  }
  FILE* file = create_input(input_path(size, dir, "backup.bin"));
  fwrite(bytes, 1, length, file);
  close_file(file);
  free(bytes);
}

static struct piece* receive(struct batch* batch) {
  if (batch->next == batch->count) {
    batch->count = queue_take(batch->queue, batch->items, BATCH);
    batch->next = 0;
  }
  return batch->count ? batch->items[batch->next++] : NULL;
}

static void pass_on(struct batch* batch, struct piece* piece) {
  batch->items[batch->count++] = piece;
  if (batch->count < BATCH) return;
  queue_put(batch->queue, batch->items, BATCH);
  batch->count = 0;
}

static void finish(struct batch* batch) {
  queue_put(batch->queue, batch->items, batch->count);
  queue_leave(batch->queue);
}

/* The rolling hash depends only on the last WINDOW bytes, so equal data is cut alike wherever it lies. */
static size_t find_boundary(const uint8_t* bytes, size_t least, size_t most) {
  uint64_t hash = 0;
  for (size_t at = least - WINDOW; at < most; at++) {
    hash = (hash << 1) + gear[bytes[at]];
    if (hash >> (64 - BOUNDARY_BITS) == 0 && at >= least) return at + 1;
  }
  return most;
}

static struct piece* copy_piece(const uint8_t* bytes, size_t length, size_t fragment) {
  struct piece* piece = allocate(1, sizeof *piece);
  *piece = (struct piece){
      .bytes = memcpy(allocate(length, 1), bytes, length), .length = length, .fragment = fragment};
  return piece;
}

static void* fragment_stage(void* unused) {
  (void)unused;
  for (size_t at = 0, number = 0, length; at < input_length; at += length) {
    length = find_boundary(input + at, MIN_FRAGMENT, input_length - at);
    void* fragment = copy_piece(input + at, length, number++);
    queue_put(to_refine, &fragment, 1);
  }
  queue_leave(to_refine);
  return NULL;
}

static void* refine_stage(void* unused) {
  (void)unused;
  struct batch out = {.queue = to_deduplicate};
  for (void* item; queue_take(to_refine, &item, 1);) {
    struct piece* fragment = item;
    for (size_t at = 0, index = 0, length; at < fragment->length; at += length) {
      size_t left = fragment->length - at;
      length =
          find_boundary(fragment->bytes + at, MIN_CHUNK, left < DEFLATE_MAX_INPUT ? left : DEFLATE_MAX_INPUT);
      struct piece* chunk = copy_piece(fragment->bytes + at, length, fragment->fragment);
      chunk->index = index++;
      chunk->ends_fragment = length == left;
      pass_on(&out, chunk);
    }
    free(fragment->bytes);
    free(fragment);
  }
  finish(&out);
  return NULL;
}

static struct bucket* bucket_of(const struct fingerprint* fingerprint) {
  return &buckets[fingerprint->words[0] % BUCKETS];
}

/* Gives the chunk its content, and returns whether that is new. */
static bool look_up(struct piece* chunk) {
  struct fingerprint fingerprint = sha1(chunk->bytes, chunk->length);
  struct bucket* bucket = bucket_of(&fingerprint);
  pthread_mutex_lock(&bucket->lock);
  struct content* content = bucket->first;
  while (content && memcmp(&content->fingerprint, &fingerprint, sizeof fingerprint) != 0)
    content = content->next;
  bool is_new = !content;
  if (is_new) {
    content = allocate(1, sizeof *content);
    *content = (struct content){.next = bucket->first, .fingerprint = fingerprint};
    pthread_cond_init(&content->compressed, NULL);
    bucket->first = content;
  }
  pthread_mutex_unlock(&bucket->lock);
  chunk->content = content;
  return is_new;
}

static void* deduplicate_stage(void* unused) {
  (void)unused;
  struct batch in = {.queue = to_deduplicate}, fresh = {.queue = to_compress}, repeated = {.queue = to_write};
  for (struct piece* chunk; (chunk = receive(&in));) {
    if (look_up(chunk)) {
      pass_on(&fresh, chunk);
    } else {
      free(chunk->bytes);
      pass_on(&repeated, chunk);
    }
  }
  finish(&fresh);
  finish(&repeated);
  return NULL;
}

static void* compress_stage(void* unused) {
  (void)unused;
  struct batch in = {.queue = to_compress}, out = {.queue = to_write};
  for (struct piece* chunk; (chunk = receive(&in));) {
    uint8_t* packed = allocate(deflate_bound(chunk->length), 1);
    size_t length = deflate_chunk(chunk->bytes, chunk->length, packed);
    free(chunk->bytes);

    struct content* content = chunk->content;
    struct bucket* bucket = bucket_of(&content->fingerprint);
    pthread_mutex_lock(&bucket->lock);
    content->packed = packed;
    content->packed_length = length;
    pthread_cond_signal(&content->compressed);
    pthread_mutex_unlock(&bucket->lock);
    pass_on(&out, chunk);
  }
  finish(&out);
  return NULL;
}

static void append(struct archive* archive, uint32_t header, const void* bytes, size_t length) {
  fwrite(&header, sizeof header, 1, archive->file);
  fwrite(bytes, 1, length, archive->file);
  archive->digest = digest_bytes(archive->digest, bytes, length);
  archive->length += sizeof header + length;
  archive->chunks++;
}

/* The first chunk in the file carries the data, even if a later one reached the table first. So the archive
 * does not depend on the schedule, but this thread may have to wait for the later one's compression. */
static void write_chunk(struct archive* archive, struct content* content) {
  struct bucket* bucket = bucket_of(&content->fingerprint);
  pthread_mutex_lock(&bucket->lock);
  while (!content->packed_length) pthread_cond_wait(&content->compressed, &bucket->lock);
  bool written = content->written;
  content->written = true;
  pthread_mutex_unlock(&bucket->lock);

  if (written) {
    append(archive, 0, &content->fingerprint, sizeof content->fingerprint);
    return;
  }
  append(archive, content->packed_length, content->packed, content->packed_length);
  archive->distinct++;
  free(content->packed);
}

static void hold(struct arrivals* arrivals, struct piece* chunk) {
  if (chunk->index >= arrivals->capacity) {
    size_t capacity = 2 * chunk->index + BATCH;
    arrivals->chunks = reallocate(arrivals->chunks, capacity, sizeof *arrivals->chunks);
    while (arrivals->capacity < capacity) arrivals->chunks[arrivals->capacity++] = NULL;
  }
  arrivals->chunks[chunk->index] = chunk;
}

static void* write_stage(void* archive) {
  /* The spare one at the end stays empty. */
  struct arrivals* fragments = allocate_zeroed(input_length / MIN_FRAGMENT + 2, sizeof *fragments);
  struct arrivals* current = fragments;
  size_t index = 0;
  struct batch in = {.queue = to_write};
  for (struct piece* chunk; (chunk = receive(&in));) {
    hold(&fragments[chunk->fragment], chunk);
    while (index < current->capacity && (chunk = current->chunks[index])) {
      write_chunk(archive, chunk->content);
      index++;
      if (chunk->ends_fragment) {
        free(current++->chunks);
        index = 0;
      }
      free(chunk);
    }
  }
  free(fragments);
  return NULL;
}

static void run_pipeline(struct archive* archive, int threads) {
  /* Room for every chunk: if the last queue could fill while its reader waits for a compression, all would
   * stop. */
  size_t capacity = input_length / MIN_CHUNK + input_length / MIN_FRAGMENT + 1;
  to_refine = queue_new(capacity, 1);
  to_deduplicate = queue_new(capacity, threads);
  to_compress = queue_new(capacity, threads);
  to_write = queue_new(capacity, 2 * threads);

  pthread_t started[3 * MAX_THREADS + 2];
  int count = 0;
  started[count++] = start_thread(fragment_stage, NULL);
  for (int i = 0; i < threads; i++) {
    started[count++] = start_thread(refine_stage, NULL);
    started[count++] = start_thread(deduplicate_stage, NULL);
    started[count++] = start_thread(compress_stage, NULL);
  }
  started[count++] = start_thread(write_stage, archive);
  for (int i = 0; i < count; i++) join_thread(started[i]);

  queue_free(to_refine);
  queue_free(to_deduplicate);
  queue_free(to_compress);
  queue_free(to_write);
}

static void free_table(void) {
  for (int i = 0; i < BUCKETS; i++) {
    for (struct content *content = buckets[i].first, *next; content; content = next) {
      next = content->next;
      pthread_cond_destroy(&content->compressed);
      free(content);
    }
    pthread_mutex_destroy(&buckets[i].lock);
  }
  free(buckets);
}

static void run(enum size size, const char* dir, int threads) {
  input_length = input_lengths[size];
  input = allocate(input_length, 1);
  FILE* file = open_input(input_path(size, dir, "backup.bin"));
  read_exactly(file, input, input_length);
  close_file(file);

  struct random random = seeded(16);
  for (int i = 0; i < 256; i++) gear[i] = random_bits(&random);
  buckets = allocate_zeroed(BUCKETS, sizeof *buckets);
  for (int i = 0; i < BUCKETS; i++) pthread_mutex_init(&buckets[i].lock, NULL);

  struct archive archive = {.file = create_output("backup.dedup")};
  run_pipeline(&archive, threads);
  close_file(archive.file);
  printf("%zu chunks, %zu distinct; %zu bytes became %zu\n", archive.chunks, archive.distinct, input_length,
         archive.length);
  print_digest(archive.digest);
  free_table();
  free(input);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

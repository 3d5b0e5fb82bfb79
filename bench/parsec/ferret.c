/* Finds the images in a database that are most like each query image. Our own program, modelled on the
 * pattern of PARSEC's ferret; it is not the original.
 *
 * The pattern: a pipeline over short queues with a mutex and condition variables, which pass one query at a
 * time.
 *
 *   load (1 thread) -> segment (N) -> extract (N) -> look up (N) -> rank (N) -> report (1)
 *
 * The database and its index are on the heap, and the threads only read them. Each stage allocates its result
 * and frees that of the stage before. Ranking takes most of the time.
 */
#include "../common/files.h"
#include "../common/random.h"
#include "queue.h"
#include "similarity.h"

enum { QUEUE_DEPTH = 20, RESULTS = 10, HITS_PER_REGION = 2 * RESULTS };

/* The database keeps only signatures, so its images can be tiny, and quick to prepare. */
enum { QUERY_WIDTH = 128, QUERY_HEIGHT = 96, STORED_WIDTH = 40, STORED_HEIGHT = 30 };

static const struct shape { int images, queries; } sizes[SIZES] = {{40, 4}, {10000, 64}, {30000, 300}};

struct query {
  int number;
  struct image image;
  uint8_t* labels;
  struct signature signature;
  struct ranking *near_regions[MAX_REGIONS], *result;
};

struct stage {
  void (*process)(struct query* query);
  struct queue *in, *out;
};

struct source {
  enum size size;
  const char* dir;
  struct queue* out;
};

struct report {
  struct queue* in;
  int recognised;
  uint64_t digest;
};

static struct shape shape;
static struct signature* database;
static struct index* region_index;

/* Each query is another view of a scene in the database, which lets the report say how well the search works.
 */
static int scene_of_query(int number) { return scramble(number + 1) % shape.images; }

static void segment(struct query* query) {
  query->labels = segment_image(query->image, &query->signature.count);
}

static void extract(struct query* query) {
  query->signature.regions = describe_regions(query->image, query->labels, query->signature.count);
  free(query->labels);
  free(query->image.pixels);
}

static void look_up(struct query* query) {
  for (int r = 0; r < query->signature.count; r++) {
    query->near_regions[r] = query_index(region_index, &query->signature.regions[r], HITS_PER_REGION);
  }
}

static void rank(struct query* query) {
  query->result = new_ranking(RESULTS);
  bool* seen = allocate_zeroed(shape.images, sizeof *seen);
  for (int r = 0; r < query->signature.count; r++) {
    struct ranking* near = query->near_regions[r];
    for (int i = 0; i < near->count; i++) {
      int image = near->hits[i].image;
      if (seen[image]) continue;
      seen[image] = true;
      offer_hit(query->result, (struct hit){image, image_distance(query->signature, database[image])});
    }
    free(near);
  }
  free(seen);
  free(query->signature.regions);
}

static void prepare(enum size size, const char* dir) {
  shape = sizes[size];
  FILE* file = create_input(input_path(size, dir, "database.bin"));
  for (int scene = 0; scene < shape.images; scene++) {
    struct query stored = {.image = draw_scene(scene, 0, STORED_WIDTH, STORED_HEIGHT)};
    segment(&stored);
    extract(&stored);
    fwrite(&stored.signature.count, sizeof(int), 1, file);
    fwrite(stored.signature.regions, sizeof(struct region), stored.signature.count, file);
    free(stored.signature.regions);
  }
  close_file(file);

  make_directory(input_path(size, dir, "queries"));
  for (int number = 0; number < shape.queries; number++) {
    struct image image = draw_scene(scene_of_query(number), 1 + number, QUERY_WIDTH, QUERY_HEIGHT);
    file = create_input(input_path(size, dir, "queries/%d.rgb", number));
    fwrite(image.pixels, CHANNELS, QUERY_WIDTH * QUERY_HEIGHT, file);
    close_file(file);
    free(image.pixels);
  }
}

static void load_database(struct path path) {
  FILE* file = open_input(path);
  database = allocate(shape.images, sizeof *database);
  for (struct signature* image = database; image < database + shape.images; image++) {
    read_exactly(file, &image->count, sizeof image->count);
    if (image->count < 1 || image->count > MAX_REGIONS) fail("%s is damaged", path.text);
    image->regions = allocate(image->count, sizeof(struct region));
    read_exactly(file, image->regions, image->count * sizeof(struct region));
  }
  close_file(file);
}

static void* load_stage(void* argument) {
  const struct source* source = argument;
  for (int number = 0; number < shape.queries; number++) {
    struct query* query = allocate_zeroed(1, sizeof *query);
    query->number = number;
    query->image = (struct image){QUERY_WIDTH, QUERY_HEIGHT, allocate(QUERY_WIDTH * QUERY_HEIGHT, CHANNELS)};
    FILE* file = open_input(input_path(source->size, source->dir, "queries/%d.rgb", number));
    read_exactly(file, query->image.pixels, QUERY_WIDTH * QUERY_HEIGHT * CHANNELS);
    close_file(file);
    queue_put(source->out, (void*[]){query}, 1);
  }
  queue_leave(source->out);
  return NULL;
}

static void* middle_stage(void* argument) {
  const struct stage* stage = argument;
  for (void* query; queue_take(stage->in, &query, 1);) {
    stage->process(query);
    queue_put(stage->out, &query, 1);
  }
  queue_leave(stage->out);
  return NULL;
}

static void report_query(struct report* report, FILE* file, const struct query* query) {
  const struct ranking* result = query->result;
  fprintf(file, "%d", query->number);
  for (int i = 0; i < result->count; i++)
    fprintf(file, "\t%d:%g", result->hits[i].image, result->hits[i].distance);
  fputc('\n', file);
  report->recognised += result->count > 0 && result->hits[0].image == scene_of_query(query->number);
  report->digest = digest_bytes(report->digest, result->hits, result->count * sizeof(struct hit));
}

/* Queries overtake each other in the pipeline, and are put back in order so that the output is repeatable. */
static void* report_stage(void* argument) {
  struct report* report = argument;
  FILE* file = create_output("matches.txt");
  struct query **arrived = allocate_zeroed(shape.queries + 1, sizeof *arrived), **next = arrived;
  for (void* item; queue_take(report->in, &item, 1);) {
    arrived[((struct query*)item)->number] = item;
    for (; *next; next++) {
      report_query(report, file, *next);
      free((*next)->result);
      free(*next);
    }
  }
  free(arrived);
  close_file(file);
  return NULL;
}

static struct report run_pipeline(enum size size, const char* dir, int threads) {
  struct stage stages[] = {
      {.process = segment}, {.process = extract}, {.process = look_up}, {.process = rank}};
  enum { STAGES = sizeof stages / sizeof *stages };
  struct source source = {size, dir, queue_new(QUEUE_DEPTH, 1)};
  for (int s = 0; s < STAGES; s++) {
    stages[s].in = s == 0 ? source.out : stages[s - 1].out;
    stages[s].out = queue_new(QUEUE_DEPTH, threads);
  }
  struct report report = {.in = stages[STAGES - 1].out};

  pthread_t started[STAGES * MAX_THREADS + 2];
  int count = 0;
  started[count++] = start_thread(load_stage, &source);
  for (int s = 0; s < STAGES; s++) {
    for (int i = 0; i < threads; i++) started[count++] = start_thread(middle_stage, &stages[s]);
  }
  started[count++] = start_thread(report_stage, &report);
  for (int i = 0; i < count; i++) join_thread(started[i]);

  queue_free(source.out);
  for (int s = 0; s < STAGES; s++) queue_free(stages[s].out);
  return report;
}

static void run(enum size size, const char* dir, int threads) {
  shape = sizes[size];
  load_database(input_path(size, dir, "database.bin"));
  region_index = build_index(database, shape.images);
  struct report report = run_pipeline(size, dir, threads);
  printf("%d queries of %d images, %d with their own scene first\n", shape.queries, shape.images,
         report.recognised);
  print_digest(report.digest);

  free_index(region_index);
  for (int i = 0; i < shape.images; i++) free(database[i].regions);
  free(database);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

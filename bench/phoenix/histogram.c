/* Counts the values of each colour in an image. Our own program, modelled on the pattern of Phoenix's
 * histogram; it is not the original.
 *
 * The pattern: a mapped file that is only read, one thread for each part, a few hot pages of counters on the
 * heap, and no locks. A file of tolerable size takes too little time, so the whole job is repeated, with its
 * mapping and its threads, which keeps their share of the cost.
 */
#include "../common/files.h"
#include "../common/random.h"

enum { CHANNELS = 3, LEVELS = 256, WIDTH = 4096 };

static const struct {
  size_t rows;
  int rounds;
} sizes[SIZES] = {{256, 1}, {32000, 7}, {64000, 21}};

struct worker {
  const uint8_t* pixels;
  struct range range;
  uint32_t counts[CHANNELS][LEVELS];
};

static void prepare(enum size size, const char* dir) {
  FILE* file = create_input(input_path(size, dir, "image.rgb"));
  struct random random = seeded(1);
  uint8_t row[WIDTH][CHANNELS];
  for (size_t y = 0; y < sizes[size].rows; y++) {
    for (size_t x = 0; x < WIDTH; x++) {
      uint64_t noise = random_bits(&random);
      for (int c = 0; c < CHANNELS; c++) row[x][c] = (x * (c + 1) + y) / 32 % 193 + (noise >> 8 * c) % 64;
    }
    fwrite(row, sizeof row, 1, file);
  }
  close_file(file);
}

static void* count_pixels(void* argument) {
  struct worker* worker = argument;
  const uint8_t* end = worker->pixels + worker->range.end * CHANNELS;
  for (const uint8_t* pixel = worker->pixels + worker->range.begin * CHANNELS; pixel < end;
       pixel += CHANNELS) {
    worker->counts[0][pixel[0]]++;
    worker->counts[1][pixel[1]]++;
    worker->counts[2][pixel[2]]++;
  }
  return NULL;
}

static void add_image(struct path path, int threads, uint64_t totals[CHANNELS][LEVELS]) {
  struct mapping image = map_input(path);
  struct worker* workers = allocate_zeroed(threads, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    workers[i].pixels = (const uint8_t*)image.bytes;
    workers[i].range = share_of(image.length / CHANNELS, i, threads);
  }
  run_threads(threads, count_pixels, workers, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    for (int c = 0; c < CHANNELS; c++) {
      for (int level = 0; level < LEVELS; level++) totals[c][level] += workers[i].counts[c][level];
    }
  }
  free(workers);
  unmap_input(image);
}

static void run(enum size size, const char* dir, int threads) {
  uint64_t totals[CHANNELS][LEVELS] = {0};
  for (int i = 0; i < sizes[size].rounds; i++) add_image(input_path(size, dir, "image.rgb"), threads, totals);

  size_t pixels = 0;
  for (int level = 0; level < LEVELS; level++) pixels += totals[0][level];
  printf("%zu pixels\n", pixels);
  print_digest(digest_bytes(0, totals, sizeof totals));
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

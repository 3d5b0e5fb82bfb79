#include "image.h"

#include <math.h>

#include "../common/bench.h"
#include "../common/random.h"

enum { FEWEST_SHAPES = 8, MOST_SHAPES = 16, NOISE = 12, LEVELS = 256 };
enum { COLOUR_TOLERANCE = 16, SMALLEST_REGION_DIVISOR = 200 };

static void draw_ellipse(struct image image, const double centre[2], const double radius[2],
                         uint64_t colour) {
  for (int y = 0; y < image.height; y++) {
    double down = ((y + 0.5) / image.height - centre[1]) / radius[1];
    if (fabs(down) > 1) continue;
    double half = radius[0] * sqrt(1 - down * down);
    long left = lround((centre[0] - half) * image.width), right = lround((centre[0] + half) * image.width);
    for (long x = left < 0 ? 0 : left; x < right && x < image.width; x++) {
      for (int c = 0; c < CHANNELS; c++)
        image.pixels[y * image.width + x][c] = (colour >> 16 * c) % (LEVELS - NOISE);
    }
  }
}

struct image draw_scene(uint32_t scene, uint32_t view, int width, int height) {
  struct image image = {width, height, allocate_zeroed(width * height, CHANNELS)};
  struct random layout = seeded(scene), jitter = seeded((view + UINT64_C(1)) << 32 | scene);
  draw_ellipse(image, (double[]){0.5, 0.5}, (double[]){1, 1}, random_bits(&layout));
  for (int shapes = FEWEST_SHAPES + random_below(&layout, MOST_SHAPES - FEWEST_SHAPES + 1); shapes > 0;
       shapes--) {
    double centre[2], radius[2];
    for (int axis = 0; axis < 2; axis++) {
      centre[axis] = random_unit(&layout) + random_between(&jitter, -0.02, 0.02);
      radius[axis] = random_between(&layout, 0.08, 0.25);
    }
    draw_ellipse(image, centre, radius, random_bits(&layout));
  }
  for (int i = 0; i < width * height; i++) {
    for (int c = 0; c < CHANNELS; c++) image.pixels[i][c] += random_below(&jitter, NOISE);
  }
  return image;
}

/* A node of a union-find forest. Only a root's area and colour are current. */
struct patch {
  int parent, area, label;
  float colour[CHANNELS];
};

struct edge {
  int from, to, contrast;
};

static int root_of(struct patch* patches, int at) {
  while (patches[at].parent != at) at = patches[at].parent = patches[patches[at].parent].parent;
  return at;
}

static struct edge edge_between(struct image image, int from, int to) {
  struct edge edge = {from, to, 0};
  for (int c = 0; c < CHANNELS; c++) {
    int difference = abs(image.pixels[from][c] - image.pixels[to][c]);
    if (difference > edge.contrast) edge.contrast = difference;
  }
  return edge;
}

static struct edge* edges_by_contrast(struct image image, int* edge_count) {
  int area = image.width * image.height, count = 0;
  struct edge *edges = allocate(2 * area, sizeof *edges), *sorted = allocate_zeroed(2 * area, sizeof *sorted);
  for (int i = 0; i < area; i++) {
    if ((i + 1) % image.width) edges[count++] = edge_between(image, i, i + 1);
    if (i + image.width < area) edges[count++] = edge_between(image, i, i + image.width);
  }
  int starts[LEVELS + 1] = {0};
  for (int i = 0; i < count; i++) starts[edges[i].contrast + 1]++;
  for (int level = 1; level < LEVELS; level++) starts[level] += starts[level - 1];
  for (int i = 0; i < count; i++) sorted[starts[edges[i].contrast]++] = edges[i];
  free(edges);
  *edge_count = count;
  return sorted;
}

static void merge_if_alike(struct patch* patches, struct edge edge) {
  struct patch *a = &patches[root_of(patches, edge.from)], *b = &patches[root_of(patches, edge.to)];
  if (a == b) return;
  for (int c = 0; c < CHANNELS; c++) {
    if (fabsf(a->colour[c] - b->colour[c]) > COLOUR_TOLERANCE) return;
  }
  struct patch *large = a->area >= b->area ? a : b, *small = large == a ? b : a;
  small->parent = large->parent;
  large->area += small->area;
  for (int c = 0; c < CHANNELS; c++)
    large->colour[c] += (small->colour[c] - large->colour[c]) * small->area / large->area;
}

/* Region merging: neighbours join, least contrast first, while their mean colours are alike. */
uint8_t* segment_image(struct image image, int* region_count) {
  int area = image.width * image.height, edge_count;
  struct patch* patches = allocate_zeroed(area, sizeof *patches);
  for (int i = 0; i < area; i++) {
    patches[i] =
        (struct patch){i, 1, MAX_REGIONS, {image.pixels[i][0], image.pixels[i][1], image.pixels[i][2]}};
  }
  struct edge* edges = edges_by_contrast(image, &edge_count);
  for (int i = 0; i < edge_count; i++) merge_if_alike(patches, edges[i]);
  free(edges);

  int count = 0;
  for (int i = 0; i < area && count < MAX_REGIONS; i++) {
    if (patches[i].parent == i && patches[i].area > area / SMALLEST_REGION_DIVISOR)
      patches[i].label = count++;
  }
  if (count == 0) fail("an image has no regions");
  uint8_t* labels = allocate(area, 1);
  for (int i = 0; i < area; i++) labels[i] = patches[root_of(patches, i)].label;
  free(patches);
  *region_count = count;
  return labels;
}

struct moments {
  double area, colour[CHANNELS][3];
  struct {
    double sum;
    int least, most;
  } axes[2];
};

static void add_pixel(struct moments* moments, const uint8_t pixel[CHANNELS], const int position[2]) {
  for (int c = 0; c < CHANNELS; c++) {
    double value = (double)pixel[c] / LEVELS;
    moments->colour[c][0] += value;
    moments->colour[c][1] += value * value;
    moments->colour[c][2] += value * value * value;
  }
  for (int a = 0; a < 2; a++) {
    moments->axes[a].sum += position[a] + 0.5;
    if (moments->area == 0 || position[a] < moments->axes[a].least) moments->axes[a].least = position[a];
    if (position[a] > moments->axes[a].most) moments->axes[a].most = position[a];
  }
  moments->area++;
}

static void derive_features(const struct moments* moments, const int sides[2], float* feature) {
  double area = moments->area, box = 1;
  for (int c = 0; c < CHANNELS; c++) {
    double mean = moments->colour[c][0] / area, square = moments->colour[c][1] / area;
    *feature++ = mean;
    *feature++ = sqrt(fmax(square - mean * mean, 0));
    *feature++ = cbrt(moments->colour[c][2] / area - 3 * mean * square + 2 * mean * mean * mean);
  }
  for (int a = 0; a < 2; a++) {
    double extent = moments->axes[a].most - moments->axes[a].least + 1;
    *feature++ = moments->axes[a].sum / area / sides[a];
    *feature++ = extent / sides[a];
    box *= extent;
  }
  *feature = area / box / 2;
}

struct region* describe_regions(struct image image, const uint8_t* labels, int region_count) {
  struct moments* moments = allocate_zeroed(MAX_REGIONS + 1, sizeof *moments);
  for (int y = 0, i = 0; y < image.height; y++) {
    for (int x = 0; x < image.width; x++, i++) add_pixel(&moments[labels[i]], image.pixels[i], (int[]){x, y});
  }

  /* Square roots, so that the background does not outweigh all else. */
  double total = 0;
  for (int r = 0; r < region_count; r++) total += sqrt(moments[r].area);
  struct region* regions = allocate(region_count, sizeof *regions);
  for (int r = 0; r < region_count; r++) {
    derive_features(&moments[r], (int[]){image.width, image.height}, regions[r].features);
    regions[r].weight = sqrt(moments[r].area) / total;
  }
  free(moments);
  return regions;
}

/* ferret's search: an index of regions by locality-sensitive hashing, and the distance between two images. */
#pragma once

#include "../common/bench.h"
#include "image.h"

struct signature {
  int count;
  struct region* regions;
};

struct hit {
  int image;
  float distance;
};

/* The nearest hits so far, in order. */
struct ranking {
  int count, capacity;
  struct hit hits[];
};

struct ranking* new_ranking(int capacity);
void offer_hit(struct ranking* ranking, struct hit hit);

struct index;

/* The index refers to the images, which must outlive it. Any number of threads may query it. */
struct index* build_index(const struct signature* images, int count);
void free_index(struct index* index);

/* The images of the regions that are, most likely, the nearest to this one. */
struct ranking* query_index(const struct index* index, const struct region* region, int wanted);

/* The earth mover's distance: the least work that turns one image's weighted regions into the other's. */
float image_distance(struct signature from, struct signature to);

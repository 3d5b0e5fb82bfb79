/* ferret's images: drawing them, dividing them into regions, and describing each region by a vector. */
#pragma once

#include <stdint.h>

enum { CHANNELS = 3, MAX_REGIONS = 16 };

/* Three moments of each channel, then the region's centre, extent and density. None depends on the
 * resolution. */
enum { FEATURES = 3 * CHANNELS + 5 };

struct image {
  int width, height;
  uint8_t (*pixels)[CHANNELS];
};

struct region {
  float features[FEATURES];
  float weight; /* An image's weights add up to 1. */
};

/* A scene is a background and some ellipses. Each view of it has its own noise and small shifts. */
struct image draw_scene(uint32_t scene, uint32_t view, int width, int height);

/* Returns each pixel's region. Pixels in no region that is worth keeping get MAX_REGIONS. */
uint8_t* segment_image(struct image image, int* region_count);

struct region* describe_regions(struct image image, const uint8_t* labels, int region_count);

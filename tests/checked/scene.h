/* The objects that the bugs work on. With IN_MALLOC they are volatile, for AddressSanitizer. */
#ifndef TESTS_CHECKED_SCENE_H
#define TESTS_CHECKED_SCENE_H

#include "../support/check.h"
#include "nvchecked.h"

#ifdef IN_MALLOC
#define nvmalloc(size, name) calloc(1, size)
#define nvrealloc realloc
#define nvfree free
#define nvwrite memcpy
#else
#include "nvpool.h"
#include "petamem.h"
#endif

enum { SMALL = 40, ODD = 13, FULL = 64, LARGE = 100000, SPANS = 128 << 10 };

struct scene {
  char *small, *odd, *full, *large, *spans; /* Of those sizes. The first is called "victim". */
  char* text;                               /* SMALL letters, and no terminator. */
  char *freed, *freed_large, *moved;
  const void* pointer;
  uint64_t in_pool;
};

/* Another of the same size lies on each side. */
static inline char* between_neighbours(size_t size, __attribute__((unused)) const char* name) {
  static void* volatile neighbour;
  neighbour = nvmalloc(size, NULL);
  char* object = nvmalloc(size, name);
  neighbour = nvmalloc(size, NULL);
  CHECK(object && neighbour);
  return object;
}

static inline struct scene* set_scene(void) {
  struct scene* scene = nvmalloc(sizeof *scene, "scene");
  scene->small = between_neighbours(SMALL, "victim");
  scene->odd = between_neighbours(ODD, NULL);
  scene->full = between_neighbours(FULL, NULL);
  scene->large = between_neighbours(LARGE, NULL);
  scene->spans = between_neighbours(SPANS, NULL);
  scene->text = memset(between_neighbours(SMALL, NULL), 'x', SMALL);
  scene->freed = strcpy(between_neighbours(SMALL, "departed"), "text");
  scene->freed_large = between_neighbours(LARGE, NULL);
  scene->moved = between_neighbours(SMALL, NULL);
  return scene;
}

/* This comes last, so that nothing takes their places. */
static inline void free_in_scene(struct scene* scene) {
  scene->pointer = nvrealloc(scene->moved, 1000);
  nvfree(scene->freed);
  nvfree(scene->freed_large);
}

#endif

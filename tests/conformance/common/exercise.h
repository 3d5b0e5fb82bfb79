// Uses whatever a runtime might keep a descriptor for: threads, a growing heap, mappings and fork.
#pragma once

#include <string.h>
#include <unistd.h>

#include "check.h"
#include "children.h"
#include "heap.h"
#include "mappings.h"
#include "threading.h"

enum { kExerciseSize = 1 << 22 };

static inline void* fill_new_memory(void* results) {
  ((char**)results)[0] = memset(allocate(kExerciseSize), 1, kExerciseSize);
  ((char**)results)[1] = memset(map_private(kExerciseSize), 2, kExerciseSize);
  return NULL;
}

static inline void exercise_everything(void) {
  char* results[2];
  run_in_thread(fill_new_memory, results);
  pid_t child = fork_or_fail();
  CHECK(all_bytes_are(results[0], kExerciseSize, 1) && all_bytes_are(results[1], kExerciseSize, 2));
  if (child == 0) _exit(0);
  CHECK_OK(exit_code_of(child));
}

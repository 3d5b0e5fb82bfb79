// What the kernel says of the calling thread's mappings.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

// `flag` is one of those that proc(5) lists for VmFlags, such as "lo" for locked.
static inline bool has_vm_flag(const void* address, const char* flag) {
  FILE* maps = fopen("/proc/thread-self/smaps", "r");
  CHECK(maps != NULL);
  char line[4352], word[8];
  snprintf(word, sizeof word, " %s ", flag);
  bool is_inside = false, found = false;
  while (fgets(line, sizeof line, maps) != NULL) {
    unsigned long begin, end;
    if (sscanf(line, "%lx-%lx ", &begin, &end) == 2) is_inside = (unsigned long)address - begin < end - begin;
    if (is_inside && strncmp(line, "VmFlags:", 8) == 0) found = strstr(line, word) != NULL;
  }
  CHECK_OK(fclose(maps));
  return found;
}

// Of the process, which is what remains when the calling thread has exited.
static inline long locked_kilobytes(void) {
  char line[256];
  snprintf(line, sizeof line, "/proc/%d/status", getpid());
  FILE* summary = fopen(line, "r");
  CHECK(summary != NULL);
  long size = -1;
  while (size < 0 && fgets(line, sizeof line, summary) != NULL) sscanf(line, "VmLck: %ld", &size);
  CHECK_OK(fclose(summary));
  return size;
}

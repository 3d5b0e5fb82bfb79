/* Input and output files. Every failure ends the program with a message.
 *
 * A file's name starts with the size that it was prepared for, so sizes can share a directory, and a run
 * cannot read the input of another size by mistake.
 */
#pragma once

#include <limits.h>

#include "bench.h"

struct path {
  char text[PATH_MAX];
};

__attribute__((format(printf, 3, 4))) struct path input_path(enum size size, const char* dir,
                                                             const char* format, ...);

void make_directory(struct path path);
FILE* create_input(struct path path);
FILE* open_input(struct path path);
FILE* create_output(const char* name);
void read_exactly(FILE* file, void* bytes, size_t length);

/* Reports any earlier error of the stream, so that writes need no checks of their own. */
void close_file(FILE* file);

struct mapping {
  char* bytes;
  size_t length;
};

/* Private and writable, as Phoenix maps its input whether or not it writes to it. */
struct mapping map_input(struct path path);
void unmap_input(struct mapping mapping);

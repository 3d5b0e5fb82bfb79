#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct path input_path(enum size size, const char* dir, const char* format, ...) {
  char name[NAME_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(name, sizeof name, format, arguments);
  va_end(arguments);

  struct path path;
  if (snprintf(path.text, PATH_MAX, "%s/%s-%s", dir, SIZE_NAMES[size], name) >= PATH_MAX) {
    fail("the directory's name is too long");
  }
  return path;
}

void make_directory(struct path path) {
  if (mkdir(path.text, 0777) != 0 && errno != EEXIST)
    fail("cannot create %s: %s", path.text, strerror(errno));
}

FILE* create_output(const char* name) {
  FILE* file = fopen(name, "w");
  if (!file) fail("cannot create %s: %s", name, strerror(errno));
  return file;
}

FILE* create_input(struct path path) { return create_output(path.text); }

static __attribute__((noreturn)) void fail_to_open(const struct path* path) {
  fail("cannot open %s: %s%s", path->text, strerror(errno), errno == ENOENT ? " (run 'prepare' first)" : "");
}

FILE* open_input(struct path path) {
  FILE* file = fopen(path.text, "r");
  if (!file) fail_to_open(&path);
  return file;
}

void read_exactly(FILE* file, void* bytes, size_t length) {
  if (fread(bytes, 1, length, file) == length) return;
  fail("cannot read the input: %s", ferror(file) ? strerror(errno) : "it ends too soon");
}

void close_file(FILE* file) {
  bool failed = ferror(file);
  if (fclose(file) != 0 || failed) fail("cannot finish a file: %s", strerror(errno));
}

struct mapping map_input(struct path path) {
  int file = open(path.text, O_RDONLY);
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) fail_to_open(&path);
  if (status.st_size == 0) fail("%s is empty", path.text);
  char* bytes = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED) fail("cannot map %s: %s", path.text, strerror(errno));
  close(file);
  return (struct mapping){bytes, status.st_size};
}

void unmap_input(struct mapping mapping) {
  if (munmap(mapping.bytes, mapping.length) != 0) fail("cannot unmap the input: %s", strerror(errno));
}

/* Calls nvopen() on each argument ("-" for NULL), and prints "opened" or errno's name and nverror(). */
#include <nvthreads.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) {
    int result = nvopen(strcmp(argv[i], "-") == 0 ? NULL : argv[i]);
    const char* code = strerrorname_np(errno);
    CHECK(result == 0 || result == -1);
    if (result == 0)
      puts("opened");
    else
      printf("%s %s\n", code, nverror());
  }
  return 0;
}

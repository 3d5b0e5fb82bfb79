// Changes a few files in seeded ways, and prints what it finds in them. So its output differs if a single
// change is lost or made twice.
//
// Usage: shuffle STEPS
#include "../job.h"

enum { kFiles = 6, kLargest = 200000 };

static unsigned long draw(unsigned long limit) {
  static unsigned long state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % limit;
}

static unsigned long digest_of(int file) {
  static unsigned long words[kLargest / 4];
  memset(words, 0, sizeof words);
  unsigned long digest = pread(file, words, sizeof words, 0);
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) digest = digest * 31 + words[i];
  return digest;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  int kept = -1;
  for (long step = strtol(argv[1], NULL, 10); step > 0; step--) {
    const char name[] = {(char)('a' + draw(kFiles)), 0}, other[] = {(char)('a' + draw(kFiles)), 0};
    const int file = open(name, O_RDWR | O_CREAT | (draw(8) == 0 ? O_TRUNC : 0), 0600);
    CHECK(file >= 0);
    printf("%ld %lx %lx\n", step, digest_of(file), digest_of(kept));
    const int target = kept >= 0 && draw(3) == 0 ? kept : file;
    CHECK_EQ(pwrite(target, &step, sizeof step, (off_t)draw(kLargest)), sizeof step);
    switch (draw(8)) {
      case 0: CHECK_OK(unlink(name)); break;
      case 1: CHECK_OK(rename(name, other)); break;
      case 2: CHECK_OK(ftruncate(target, (off_t)draw(kLargest))); break;
      case 3: kept = dup2(file, 100); break;
      default: CHECK_OK(fflush(stdout));
    }
    CHECK_OK(close(file));
  }
}

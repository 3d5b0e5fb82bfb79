/* Fills a space, and gets it back after a kill. It reports two parts, both timed from the start of main:
 * until it has read one word, and until it has read them all. */
#include "../spaces/spaces.h"

enum { BLOCK_WORDS = 1 << 13 };

static long mebibytes = 256, crash = 0, recover = 0, mapping = APART;

static void fill(uint64_t* data, size_t words) {
  static uint64_t block[BLOCK_WORDS];
  for (size_t at = 0; at < words; at += BLOCK_WORDS) {
    for (size_t i = 0; i < BLOCK_WORDS; i++) block[i] = mix(at + i);
    begin_update();
    put(&data[at], block, sizeof block);
    end_update();
  }
  make_durable();
}

int main(int argc, char** argv) {
  (void)argc;
  const double start = seconds_now();
  parse_arguments(argv, (struct parameter[]){
                            {"mebibytes", &mebibytes, 1, 1L << 19, "the size of the data"},
                            {"crash", &crash, 0, 1, "whether to end by SIGKILL once it is durable"},
                            {"recover", &recover, 0, 1, "whether to read what such a run left"},
                            MAPPING_PARAMETER(mapping),
                            {0},
                        });
  const size_t words = (mebibytes << 20) / sizeof(uint64_t);
  open_spaces(1, mebibytes << 20, mapping);
  uint64_t* data = enter(0);
  if (!recover) fill(data, words);
  if (crash) kill_self();

  if (data[words / 2] != mix(words / 2)) fail("the data is gone");
  const double first_use = seconds_now() - start;
  const uint64_t digest = sum_words(data, words);
  const double all_read = seconds_now() - start;
  report(first_use, 1, digest);
  report(all_read, 1, digest);
  return 0;
}

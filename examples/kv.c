/* A key-value store whose table is out of reach while it parses and replies.
 *
 *   kv [BATCH] <requests    answers each line, in batches of 256 or that many, and then prints its exposure
 *
 *   set KEY VALUE           stored
 *   get KEY                 value CRC32 BASE64, or missing
 *   del KEY                 deleted, or missing
 *
 * The table is in a pool, which is attached once for each batch. So a bug in the code that handles text, the
 * likeliest place for one, finds no table to damage. A batch is one region, and survives a kill once it has
 * been answered.
 */
#include "kv_table.h"

int main(int argc, char** argv) {
  const long most = argc > 1 ? atol(argv[1]) : 256;
  if (most < 1) {
    fputs("usage: kv [BATCH] <requests\n", stderr);
    return 2;
  }
  struct request* batch = calloc(most, sizeof *batch);
  require(batch, "kv: calloc");
  const struct table table = open_table(nvwrite);

  for (size_t count; (count = read_requests(stdin, batch, most)) > 0;) {
    {
      NVPOOL_SCOPE(attached, table.pool, NVPOOL_READ_WRITE);
      require(attached, "kv: nvpool_attach");
      apply_requests(&table, batch, count);
    }
    write_replies(stdout, batch, count);
  }
  free(batch);

  struct nvpool_exposure exposure;
  require(nvpool_exposure(table.pool, &exposure) == 0, "kv: nvpool_exposure");
  fprintf(stderr, "exposed %.1f%% of the time; windows: %lu, the longest %.0f us\n", 100 * exposure.share,
          exposure.windows, 1e6 * exposure.longest);
  return 0;
}

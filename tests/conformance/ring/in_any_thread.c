// A ring that one thread has set up serves all, with buffers of any kind, even when that thread has gone. So
// does one that the kernel polls.
#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/ring.h"
#include "../common/servant.h"

static struct ring ring;
static int file;

static void* set_up(void* flags) {
  // A thread that has asked for its id takes its process along when it exits.
  CHECK(gettid() > 0);
  char* gaps[8];
  for (int i = 0; i < 8; i++) gaps[i] = map_private(64 * kPage);
  const bool exists = set_up_ring(&ring, (unsigned)(long)flags);
  // The kernel would now choose other addresses for it.
  for (int i = 0; i < 8; i += 2) CHECK_OK(munmap(gaps[i], 64 * kPage));
  return exists ? &ring : NULL;
}

static void* read_file(void* unused) {
  char on_stack[100];
  char* buffers[] = {on_stack, map_private(1 << 20), malloc(1 << 20)};
  for (int i = 0; i < 3; i++) {
    CHECK_EQ(run_request(&ring, IORING_OP_READ, file, buffers[i], sizeof on_stack), sizeof on_stack);
    CHECK(all_bytes_are(buffers[i], sizeof on_stack, 'a'));
  }
  return unused;
}

int main(void) {
  file = create_file(kPage, 'a');
  start_servant();
  if (run_in_thread(set_up, NULL) == NULL) return 0;
  run_everywhere(read_file);
  if (run_in_thread(set_up, (void*)IORING_SETUP_SQPOLL) != NULL) run_everywhere(read_file);
}

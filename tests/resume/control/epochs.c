// Changes its memory and its files in many ways, and calls nvsync() after each step, so that commit N + 1 has
// step N. It fails after the step that the file "../halt" names, and is killed in the one that "../die"
// names.
#include <nvthreads.h>
#include <sys/mman.h>

#include "../job.h"

enum { kSteps = 8, kPages = 2048, kWordsInPage = 512 };

static long memory[kPages][kWordsInPage];

static const char* numbered(const char* name, int number) {
  static char texts[2][64];
  static int next;
  char* text = texts[next++ % 2];
  CHECK(snprintf(text, sizeof texts[0], "%s%d", name, number) > 0);
  return text;
}

static bool is_named_in(const char* path, int step) {
  char text[8] = {0};
  return readlink(path, text, sizeof text - 1) > 0 && strtol(text, NULL, 10) == step;
}

// Each step has one page in 16, and the first page.
static long word_at(int page, int step) {
  if (page == 0) return step;
  return page % 16 <= step ? 1000L * page + page % 16 : -page;
}

static void change_files(int step, int table, char* mapped) {
  put_file("log", O_CREAT | O_APPEND, numbered("\nthe job's own line ", step));
  CHECK_EQ(pwrite(table, numbered("entry", step), 6, step * 30000), 6);
  mapped[step] = 'm';
  put_file("draft", O_CREAT | O_EXCL, numbered("result ", step));
  CHECK_OK(rename("draft", "result"));
  if (step == 1) CHECK_OK(mkdir("folder0", 0700));
  put_file(numbered("folder0/part", step), O_CREAT | O_EXCL, "a part that is only written once");
  if (step > 2) CHECK_OK(unlink(numbered("folder0/part", step - 2)));
  if (step == 3) put_file("notes", O_CREAT | O_EXCL, "notes, which it then leaves alone");
  if (step == 5) put_file("input", O_TRUNC, "no longer what it was");
  if (step == 6) CHECK_OK(rename("notes", "old-notes") | chmod("table", 0640));
  CHECK(dprintf(STDOUT_FILENO, "step %d\n", step) > 0);
}

int main(void) {
  expect_file("input", "input");
  const int table = open("table", O_RDWR);
  char* mapped = mmap(NULL, 16, PROT_WRITE, MAP_SHARED, open("mapped", O_RDWR), 0);
  CHECK(table >= 0 && mapped != MAP_FAILED);
  for (int step = 1; step <= kSteps; step++) {
    for (int page = 0; page < kPages; page++) {
      if (memory[page][7] != word_at(page, step)) memory[page][7] = word_at(page, step);
    }
    if (step > 1) CHECK_OK(rename(numbered("folder", step - 1), "folder0"));
    change_files(step, table, mapped);
    CHECK_OK(rename("folder0", numbered("folder", step)));
    if (is_named_in("../die", step)) CHECK_NEVER_RETURNS(kill(getpid(), SIGKILL));
    CHECK_OK(nvsync());
    for (int page = 0; page < kPages; page++) CHECK_EQ(memory[page][7], word_at(page, step));
    if (is_named_in("../halt", step)) return 3;
  }
}

// Knows nothing of views. Each case hands memory between threads in its own way. With a second argument, a
// thread also reads a key that no case shares.
#include <sys/mman.h>
#include <sys/wait.h>

#include <string>
#include <thread>

#include "../support/check.h"

namespace {

char* volatile key = nullptr;
char* volatile handed = nullptr;

void* read_handed(void* /*unused*/) { return CHECK(*handed == 'h'), nullptr; }

void hand(char* block, void* (*use)(void*)) {
  *block = 'h';
  handed = block;
  join_thread(start_thread(use, 0));
}

void from_malloc() { hand(static_cast<char*>(malloc(8)), read_handed); }
void from_new() { hand(new char[8], read_handed); }
void from_strdup() { hand(strdup("text"), read_handed); }

void through_the_kernel() {
  hand(static_cast<char*>(malloc(8)), [](void*) -> void* {
    int channel[2];
    CHECK(pipe(channel) == 0);
    if (write(channel[1], handed, 1) != 1) abort();
    return nullptr;
  });
}

void only_freed() {
  hand(static_cast<char*>(malloc(8)), [](void*) -> void* { return free(handed), nullptr; });
}

void from_a_stack() {
  join_thread(start_thread(
      [](void*) -> void* {
        char local = 0;
        hand(&local, read_handed);
        handed = nullptr;
        return nullptr;
      },
      0));
}

void with_std_thread() {
  std::thread([] { CHECK(std::string(100, 'x').size() == 100); }).join();
}

// As servers do: the child starts the threads.
void after_a_fork() {
  char* block = static_cast<char*>(malloc(8));
  const pid_t child = fork();
  if (child == 0) return hand(block, read_handed);
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  _exit(status != 0 ? 1 : 0);
}

void in_a_workers_child() {
  hand(static_cast<char*>(malloc(8)), [](void*) -> void* {
    const pid_t child = fork();
    if (child == 0) _exit(read_handed(nullptr) != nullptr ? 1 : 0);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0) abort();
    return nullptr;
  });
}

void as_code() {
  handed = static_cast<char*>(valloc(PAGE));
  *handed = static_cast<char>(0xc3);
  CHECK(mprotect(handed, PAGE, PROT_READ | PROT_EXEC) == 0);
  join_thread(
      start_thread([](void*) -> void* { return reinterpret_cast<void (*)()>(handed)(), nullptr; }, 0));
}

// The first to report loads the unwinder, while the others wait for it.
void all_at_once() {
  static pthread_barrier_t ready;
  pthread_t threads[8];
  handed = strdup("h");
  CHECK(pthread_barrier_init(&ready, nullptr, COUNT(threads)) == 0);
  for (pthread_t& thread : threads)
    thread = start_thread([](void* unused) { return pthread_barrier_wait(&ready), read_handed(unused); }, 0);
  for (const pthread_t thread : threads) join_thread(thread);
}

void run_a_command() {
  handed = strdup("exit 7");
  // NOLINTNEXTLINE(cert-env33-c): that is what is tested
  join_thread(
      start_thread([](void*) -> void* { return CHECK(WEXITSTATUS(system(handed)) == 7), nullptr; }, 0));
}

void* return_a_block(void* /*unused*/) { return memset(malloc(32), 'r', 32); }

// More threads than there are domains. The main thread may use what they return.
void run_many_threads(bool leak) {
  for (int round = 0; round < 4500; ++round) {
    void* block = nullptr;
    CHECK(pthread_join(start_thread(return_a_block, 0), &block) == 0 && static_cast<char*>(block)[31] == 'r');
    if (!leak) free(block);
  }
}

void many_threads() { run_many_threads(false); }
void many_leaking_threads() { run_many_threads(true); }

}  // namespace

int main(int argc, char** argv) {
  static const test_case cases[] = {CASE(from_malloc),        CASE(from_new),
                                    CASE(from_strdup),        CASE(through_the_kernel),
                                    CASE(only_freed),         CASE(from_a_stack),
                                    CASE(with_std_thread),    CASE(after_a_fork),
                                    CASE(in_a_workers_child), CASE(as_code),
                                    CASE(all_at_once),        CASE(run_a_command),
                                    CASE(many_threads),       CASE(many_leaking_threads)};
  // These pass through the same wrappers as blocks that are shared.
  const std::string_view kind = argc > 2 ? argv[2] : "";
  key = kind == "new" ? new char[8]{'k'} : strdup("key");
  const int status = run_case(argc > 1 ? argv[1] : nullptr, cases, COUNT(cases));
  if (argc > 2) join_thread(start_thread([](void*) -> void* { return putchar(*key), nullptr; }, 0));
  return status;
}

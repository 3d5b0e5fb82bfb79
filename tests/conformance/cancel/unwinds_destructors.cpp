// Cancellation in a hot, blocked read, and pthread_exit, both unwind C++ frames and run their destructors.
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <string>

#include "../common/check.h"

namespace {

constexpr int kWarmUpBytes = 500;
int channel[2];
std::atomic<int> bytes_read;
std::mutex mutex;
std::string trace = "a string too long to be stored inline:";

struct Tracer {
  char mark;
  ~Tracer() { trace += mark; }
};

void* read_forever(void* /*unused*/) {
  const std::lock_guard lock(mutex);
  const Tracer tracer{'c'};
  for (char byte = 0;; bytes_read++) CHECK_EQ(read(channel[0], &byte, 1), 1);
}

void* exit_early(void* result) {
  const std::lock_guard lock(mutex);
  const Tracer tracer{'e'};
  pthread_exit(result);
}

}  // namespace

int main() {
  CHECK_OK(pipe(channel));
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, nullptr, read_forever, nullptr));
  for (int i = 0; i < kWarmUpBytes; i++) CHECK_EQ(write(channel[1], "x", 1), 1);
  while (bytes_read < kWarmUpBytes) sched_yield();
  CHECK_OK(pthread_cancel(thread));
  CHECK_OK(pthread_join(thread, nullptr));

  CHECK_OK(pthread_create(&thread, nullptr, exit_early, nullptr));
  CHECK_OK(pthread_join(thread, nullptr));
  CHECK(trace.ends_with(":ce") && mutex.try_lock());
}

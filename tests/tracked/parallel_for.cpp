// TBB's workers fill a persistent vector, and tell the caller through atomics alone. Prints the last round.
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <atomic>
#include <nvthreads.hpp>

#include "../support/check.h"

int main() {
  constexpr int kThreads = 3;
  auto& numbers = nv::find_or_construct<nv::vector<long>>("numbers", 20000);
  const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, kThreads);
  tbb::task_arena arena(kThreads);
  for (int rounds = 0; rounds < 5; ++rounds) {
    const long round = numbers[0] + 1;
    // However few the cores, a worker has a part in each round.
    std::atomic<bool> has_helper{false};
    arena.execute([&] {
      tbb::parallel_for(size_t{0}, numbers.size(), [&](size_t i) {
        if (tbb::this_task_arena::current_thread_index() != 0) has_helper = true;
        while (i == 0 && !has_helper) usleep(100);
        numbers[i] = round;
      });
    });
    CHECK(std::count(numbers.begin(), numbers.end(), round) == static_cast<long>(numbers.size()));
  }
  printf("%ld\n", numbers.back());
}

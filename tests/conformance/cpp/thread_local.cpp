// thread_local objects are built per thread, and what their destructors write is visible after the join.
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "../common/check.h"

namespace {

constexpr int kThreads = 4;
std::mutex mutex;
std::vector<int> merged;

struct Batch {
  std::vector<int> values;
  ~Batch() {
    const std::lock_guard lock(mutex);
    merged.insert(merged.end(), values.begin(), values.end());
  }
};
thread_local Batch batch;

}  // namespace

int main() {
  std::vector<std::thread> threads(kThreads);
  for (auto& thread : threads) {
    thread = std::thread([] {
      CHECK(batch.values.empty());
      for (int i = 1; i <= 100; i++) batch.values.push_back(i);
    });
  }
  for (auto& thread : threads) thread.join();
  CHECK_EQ(std::accumulate(merged.begin(), merged.end(), 0), kThreads * 5050);
}

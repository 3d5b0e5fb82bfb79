// Standard containers pass between threads under std::mutex and std::condition_variable, all on the heap.
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "../common/check.h"

namespace {

constexpr size_t kJobs = 500;

struct Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> jobs;
  std::map<size_t, std::string> results;
  bool closed = false;
};

void consume(Queue* queue) {
  for (;;) {
    std::unique_lock lock(queue->mutex);
    while (queue->jobs.empty() && !queue->closed) queue->changed.wait_for(lock, std::chrono::seconds(100));
    if (queue->jobs.empty()) return;
    const std::string job = std::move(queue->jobs.front());
    queue->jobs.pop_front();
    lock.unlock();
    std::string result = job + job;
    lock.lock();
    queue->results[job.size()] = std::move(result);
  }
}

}  // namespace

int main() {
  const auto queue = std::make_unique<Queue>();
  std::thread first(consume, queue.get());
  std::thread second(consume, queue.get());
  for (size_t i = 1; i <= kJobs; i++) {
    const std::lock_guard lock(queue->mutex);
    queue->jobs.emplace_back(i, 'x');
    queue->closed = i == kJobs;
    queue->changed.notify_all();
  }
  first.join();
  second.join();
  for (size_t i = 1; i <= kJobs; i++) CHECK(queue->results[i] == std::string(2 * i, 'x'));
}

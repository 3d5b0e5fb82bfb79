// Threads throw through held locks and through call_once, and an exception can be rethrown after a join.
#include <exception>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "../common/check.h"

namespace {

constexpr int kThreads = 4;
constexpr int kRounds = 100;
std::mutex mutex;
std::once_flag once;
std::vector<int> record;
int attempts = 0;

void fail_under_lock(int value) {
  const std::lock_guard lock(mutex);
  record.push_back(value);
  throw std::runtime_error(std::to_string(value));
}

void work() {
  for (int i = 0; i < kRounds; i++) {
    try {
      std::call_once(once, [] {
        if (++attempts < 3) throw std::logic_error("not yet");
      });
    } catch (const std::logic_error&) {
      std::this_thread::yield();
    }
    try {
      fail_under_lock(i);
    } catch (const std::runtime_error& error) {
      CHECK_EQ(std::stoi(error.what()), i);
    }
  }
}

}  // namespace

int main() {
  std::vector<std::thread> threads(kThreads);
  for (auto& thread : threads) thread = std::thread(work);
  for (auto& thread : threads) thread.join();
  CHECK_EQ(record.size(), kThreads * kRounds);
  CHECK_EQ(attempts, 3);

  std::exception_ptr caught;
  std::thread([&] {
    try {
      fail_under_lock(7);
    } catch (...) {
      caught = std::current_exception();
    }
  }).join();
  try {
    std::rethrow_exception(caught);
  } catch (const std::runtime_error& error) {
    CHECK_EQ(std::stoi(error.what()), 7);
  }
}

// Futures carry values and exceptions between threads.
#include <future>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "../common/check.h"

int main() {
  std::promise<std::vector<int>> input;
  const std::shared_future<std::vector<int>> numbers = input.get_future();
  std::vector<std::future<int>> sums(4);
  for (auto& sum : sums) {
    sum = std::async(std::launch::async,
                     [numbers] { return std::accumulate(numbers.get().begin(), numbers.get().end(), 0); });
  }
  CHECK(sums[0].wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout);
  input.set_value(std::vector<int>(10000, 3));
  for (auto& sum : sums) CHECK_EQ(sum.get(), 30000);

  bool caught = false;
  try {
    std::async(std::launch::async, [] { throw std::range_error("from a worker"); }).get();
  } catch (const std::range_error&) {
    caught = true;
  }
  CHECK(caught);
}

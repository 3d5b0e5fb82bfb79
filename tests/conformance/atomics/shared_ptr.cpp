// Threads copy and drop shared_ptrs to the same objects, and each object is destroyed exactly once.
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "../common/check.h"

namespace {

constexpr int kObjects = 50;
std::atomic<int> destroyed;

struct Object {
  bool alive = true;
  ~Object() {
    CHECK(alive);
    alive = false;
    destroyed++;
  }
};
using Objects = std::vector<std::shared_ptr<Object>>;

void copy_and_drop(const Objects& objects) {
  for (int round = 0; round < 1000; round++) {
    for (const auto& object : objects) CHECK(std::weak_ptr(object).lock()->alive);
  }
}

}  // namespace

int main() {
  Objects objects(kObjects);
  for (auto& object : objects) object = std::make_shared<Object>();
  const std::weak_ptr<Object> observer = objects.front();
  std::vector<std::thread> threads(4);
  for (auto& thread : threads) thread = std::thread(copy_and_drop, objects);
  objects.clear();
  for (auto& thread : threads) thread.join();
  CHECK_EQ(destroyed, kObjects);
  CHECK(observer.expired());
}

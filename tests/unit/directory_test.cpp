// The lock on a store's directory, while that comes and goes.
#include "store/directory.h"
#include <gtest/gtest.h>
#include <atomic>
#include <thread>
#include "support/files.h"
#include "support/wait.h"

namespace nvtest {
namespace {

TEST(StoreDirectory, WritersThatMakeAndRemoveOneStoreTakeTurns) {
  const TempDir dir;
  const std::filesystem::path store = dir / "store";
  std::atomic<int> inside = 0;
  const auto make_and_remove = [&] {
    for (int round = 0; round < 200; ++round) {
      nv::store::Directory directory;
      nv::store::Error error;
      ASSERT_TRUE(directory.open(store.c_str(), nv::store::Access::kCreate, kDefaultDeadline, nullptr, error))
          << error.message.view();
      EXPECT_EQ(++inside, 1);
      EXPECT_TRUE(directory.is_at(store.c_str()));
      std::this_thread::yield();
      --inside;
      directory.remove();
    }
  };
  const std::jthread writers[] = {std::jthread(make_and_remove), std::jthread(make_and_remove),
                                  std::jthread(make_and_remove)};
}

}  // namespace
}  // namespace nvtest

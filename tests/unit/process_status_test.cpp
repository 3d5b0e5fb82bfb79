#include "os/files/process_status.h"

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

namespace nv::os {
namespace {

TEST(ProcessStatus, IsReadWhateverTheProcessIsCalled) {
  std::array<char, 16> own{};
  ASSERT_EQ(prctl(PR_GET_NAME, own.data()), 0);
  for (const char* name : {"plain", "a) S 1 2 (b", "two\nlines"}) {
    ASSERT_EQ(prctl(PR_SET_NAME, name), 0);
    EXPECT_EQ(ProcessStatus(0)[ProcessStatus::kParent], getppid()) << name;
  }
  prctl(PR_SET_NAME, own.data());
}

}  // namespace
}  // namespace nv::os

#include "os/files/background_close.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "support/store_fixture.h"

namespace nvtest {
namespace {

// A lock lasts for as long as its file is open anywhere.
TEST(BackgroundClose, KeepsTheFileUntilTheHolderIsClosedAndNoLonger) {
  const TempDir dir;
  nv::os::File file;
  nv::os::File rival;
  ASSERT_EQ(file.open((dir / "file").c_str(), O_RDWR | O_CREAT, 0600), 0);
  ASSERT_EQ(rival.open((dir / "file").c_str(), O_RDWR), 0);
  ASSERT_EQ(flock(file.number(), LOCK_EX), 0);
  const auto is_closed = [&] { return flock(rival.number(), LOCK_EX | LOCK_NB) == 0; };

  const long holder = nv::os::hold_for_background_close(file);
  ASSERT_GE(holder, 0);
  file.close();
  EXPECT_FALSE(is_closed());
  close(static_cast<int>(holder));
  EXPECT_TRUE(eventually(is_closed));
}

}  // namespace
}  // namespace nvtest

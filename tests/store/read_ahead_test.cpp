// Reading the heap ahead shows the same bytes, loads little that is not used, and hides no damage.
#include <fcntl.h>
#include <unistd.h>

#include "support/store_fixture.h"

namespace nvtest {
namespace {

class ReadAhead : public StoreFixture, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { ASSERT_TRUE(ran_quietly(run("fill"))); }

  Result run(const char* name) const {
    return program({"store/reader", name}).env("NVTHREADS_PAGES", GetParam()).run();
  }

  Result run_uncached(const char* name) const {
    const int heap = open((store_ / "heap").c_str(), O_RDONLY | O_CLOEXEC);
    fdatasync(heap);
    posix_fadvise(heap, 0, 0, POSIX_FADV_DONTNEED);
    close(heap);
    return run(name);
  }
};

TEST_P(ReadAhead, ShowsWhatWasStoredInAnyOrder) {
  EXPECT_TRUE(ran_quietly(run("forwards")));
  for (const char* name :
       {"here_and_there", "forwards", "backwards", "in_threads", "change_on_the_way", "find_changes"})
    EXPECT_TRUE(ran_quietly(run_uncached(name))) << name;
}

TEST_P(ReadAhead, LeavesDamageToWhoeverTouchesIt) {
  overwrite(store_ / "heap", 27 * kMiB, "damage");
  EXPECT_TRUE(ran_quietly(run_uncached("first_half")));
  for (const Result& result : {run_uncached("forwards"), run_uncached("backwards")})
    EXPECT_TRUE(was_refused(result, {"heap is damaged"}));
}

INSTANTIATE_TEST_SUITE_P(, ReadAhead, testing::Values("tracked", "private", "shared"));

}  // namespace
}  // namespace nvtest

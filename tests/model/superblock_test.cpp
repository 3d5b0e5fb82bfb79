// Each of the superblock's two syncs has its reason.
#include <gtest/gtest.h>

#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "store/directory.h"
#include "support/files.h"

namespace nv::store {
namespace {

TEST(Superblock, AWriteAlwaysLeavesOneCopyAndEndsWithTwo) {
  const nvtest::TempDir dir;
  Error error;
  Directory created;
  ASSERT_TRUE(created.open((dir / "store").c_str(), Access::kCreate, {}, nullptr, error) &&
              created.create_superblock(empty_superblock(), error));
  created.close();
  cli::SimulatedStore state(dir / "store");
  cli::start_trace(dir.path(), {});
  SimulatedMedium medium;
  Directory writer;
  ASSERT_TRUE(medium.open(dir.path().c_str(), {}, error) &&
              writer.open((dir / "store").c_str(), Access::kUpdate, {}, &medium, error) &&
              writer.read_superblock(error) && writer.write_superblock(empty_superblock(), error));

  const cli::Trace trace(dir.path());
  for (size_t event = 0; event < trace.size(); ++event) {
    state.apply(trace[event]);
    for (uint64_t seed = 0; seed < 100; ++seed) {
      state.after_power_cut(seed).save(dir / "cut");
      Directory reader;
      ASSERT_TRUE(reader.open((dir / "cut").c_str(), Access::kRead, {}, nullptr, error) &&
                  reader.read_superblock(error))
          << error.message.view();
      ASSERT_TRUE(event + 1 < trace.size() || (reader.copies_agree() && reader.superblock().generation ==
                                                                            writer.superblock().generation));
    }
  }
}

}  // namespace
}  // namespace nv::store

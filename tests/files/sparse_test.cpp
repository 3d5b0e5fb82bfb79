// NVTHREADS_FILES: the work follows a file's data. Reading a terabyte of holes would never finish.
#include <fstream>

#include "files/fixture.h"
#include "support/json.h"

namespace nvtest {
namespace {

class SparseMappedFile : public MappedPolicyFixture {
 protected:
  static constexpr const char* kFilled = "1099511627776 a@0 b@549755813888 c@1099511623680\n";

  Command scene(const std::string& name) const { return kept("sparse", {name}); }
  std::string on_disk() const { return output_of(native("sparse", {"show"})); }
};

TEST_P(SparseMappedFile, IsGrownSyncedAndWrittenBack) {
  output_of(scene("fill"));
  EXPECT_EQ(on_disk(), kFilled);
}

TEST_P(SparseMappedFile, ShowsItsHolesWhileItIsHeldAndIsWrittenBackAtItsClose) {
  const Result result = scene("close").run();
  EXPECT_TRUE(was_killed(result));
  EXPECT_EQ(result.out, kFilled);
  EXPECT_EQ(on_disk(), kFilled);
}

TEST_P(SparseMappedFile, IsTakenCopiedShrunkPunchedAndForked) {
  output_of(native("sparse", {"fill"}));
  output_of(scene("reshape"));
  EXPECT_EQ(on_disk(), "1099511631872 b@274877906944 b@549755813888 d@1099511627776\n");
}

TEST_P(SparseMappedFile, PassesThroughTheToolsAndIsRecovered) {
  ASSERT_TRUE(was_killed(scene("crash").run()));
  EXPECT_EQ(json_integer(tool({"inspect", "--json", "store"}).out, "files/0/size"), 1L << 40);
  EXPECT_TRUE(ran_quietly(tool({"check", "store"})));
  EXPECT_TRUE(ran_quietly(tool({"gc", "--free", "store"})));
  EXPECT_TRUE(ran_quietly(tool({"backup", "store", "backup"})));
  EXPECT_EQ(output_of(scene("show")), kFilled);
  remove(dir_ / "data");
  EXPECT_TRUE(ran_quietly(tool({"recover", "--extract", ".", "backup"})));
  EXPECT_EQ(on_disk(), kFilled);
}

TEST_P(SparseMappedFile, IsRefusedIfSomethingElseHasWrittenInAHole) {
  output_of(native("sparse", {"fill"}));
  std::fstream(dir_ / "data").seekp(1L << 39).put('z');
  ASSERT_TRUE(was_killed(scene("crash").run()));
  std::fstream(dir_ / "data").seekp(1L << 37).put('z');
  EXPECT_TRUE(was_refused(tool({"recover", "store"}), {"something else has changed"}));
}

TEST_P(SparseMappedFile, GivesItsAddressesToTheNextWithNothingLeftInThem) {
  output_of(scene("many"));
  EXPECT_EQ(on_disk(), "1099511627776 b@549755813888\n");
}

TEST_P(SparseMappedFile, TwoLmdbDatabasesKeepEveryCommit) {
  settings_["NVTHREADS_FILES"] = "data.?";
  EXPECT_EQ(output_of(scene("lmdb")), "0\n");
  const Result crashed = scene("lmdb-crash").run();
  EXPECT_TRUE(was_killed(crashed));
  EXPECT_EQ(crashed.out, "2000\n");
  EXPECT_EQ(output_of(scene("lmdb")), "4000\n");
  EXPECT_EQ(output_of(native("sparse", {"lmdb"})), "6000\n");
}

INSTANTIATE_TEST_SUITE_P(, SparseMappedFile, kMappedPolicies, name_of_mapped_policy);

class MappedFileLimits : public MappedPolicyFixture {
 protected:
  // The last that was taken must have been written back.
  int count_taken_under(const std::string& limits) const {
    const Result result = Command(dir_, {"bash", "-c", "ulimit " + limits + " && LD_PRELOAD=$0 exec $1 all",
                                         library_path(), program_path("files/sparse")})
                              .env("NVTHREADS_FILES", "data.*")
                              .env(settings_)
                              .run();
    EXPECT_TRUE(result.ok() && is_one_message(result.err, {"cannot make"})) << result;
    const int count = std::stoi(result.out);
    EXPECT_EQ(read_file(dir_ / ("data." + std::to_string(count - 1))), "a");
    return count;
  }
};

TEST_P(MappedFileLimits, AStoreHolds512Files) { EXPECT_EQ(count_taken_under("-n 2048"), 512); }

TEST_P(MappedFileLimits, FilesThatTakeEveryDescriptorAreStillWrittenBack) {
  EXPECT_GT(count_taken_under("-n 128"), 40);
}

TEST_P(MappedFileLimits, FilesShareWhatAddressesThereAre) { EXPECT_GT(count_taken_under("-v 8000000"), 30); }

INSTANTIATE_TEST_SUITE_P(, MappedFileLimits, kMappedPolicies, name_of_mapped_policy);

}  // namespace
}  // namespace nvtest

// Readers of pools and spaces.
#include "readers/fixture.h"

namespace nvtest {
namespace {

class ReadersOfSegments : public ReaderFixture {
 protected:
  ReadersOfSegments() : ReaderFixture("readers/with_spaces/tenant") {}
};

TEST_F(ReadersOfSegments, APoolStaysAsItWasUntilARefresh) {
  ASSERT_TRUE(
      runs(writing(), {"create_pool p 8192", "find_root - 8192", "attach", "fill - 1 0", "fill - 1 512",
                       "fill - 1 1024", "fill - 1 1536", "fill - 1 2048", "fill - 1 2560"}));
  Puppet reader(reading());
  ASSERT_TRUE(
      reader.does({"open_pool p", "find_root - 8192", "attach", "has - 1 0", "has - 0 4096 -> zeros"}));
  ASSERT_TRUE(runs(writing(), {"open_pool p", "find_root - 8192", "attach", "fill - 2 0", "fill - 2 1024",
                               "fill - 2 2048", "fill - 2 4096"}));
  EXPECT_TRUE(reader.does({"has - 1 0", "thread has - 1 1024", "has - 0 4096 -> zeros", "refresh -> moved",
                           "has - 2 0", "has - 2 1024", "has - 2 2048", "thread has - 2 4096", "has - 2 4096",
                           "has - 1 512"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

TEST_F(ReadersOfSegments, ALockMayLieWhereTheWriterHasNeverBeen) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"create_pool p 8192", "find_root - 8192", "attach"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"open_pool p", "find_root - 8192", "attach", "lock - 0 4096"}));
  ASSERT_TRUE(writer.does({"fill - 1 2048", "fill - 2 4097"}));
  EXPECT_TRUE(reader.does({"refresh -> moved", "has - 1 2048", "has - 2 4097", "lock - 0 4096"}));
}

// The second run gives the new pool the id and the extents of the old one.
TEST_F(ReadersOfSegments, ADestroyedPoolIsStaleAndItsSuccessorCanBeOpened) {
  ASSERT_TRUE(runs(writing(), {"create_pool old 1024", "find_root - 1024", "attach", "fill - 1 512"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"open_pool old", "find_root - 1024", "attach", "has - 1 512", "detach"}));
  ASSERT_TRUE(runs(writing(), {"destroy_pool old"}));
  ASSERT_TRUE(runs(writing(), {"create_pool new 65536", "find_root - 65536", "attach", "fill - 2 60000"}));
  EXPECT_TRUE(reader.does({"attach", "has - 1 512", "detach", "refresh -> moved", "attach -> ESTALE",
                           "close_pool", "open_pool old -> ENOENT", "open_pool new", "find_root - 65536",
                           "attach", "has - 2 60000", "has - 0 512 -> zeros"}));
}

TEST_F(ReadersOfSegments, SpacesAndTheirObjectsComeAndGo) {
  Puppet writer(writing());
  ASSERT_TRUE(writer.does({"fill_in_space a 1 300"}));
  Puppet reader(reading());
  ASSERT_TRUE(reader.does({"has_in_space a 1 300"}));
  ASSERT_TRUE(writer.does(
      {"free_in_space a", "fill_in_space b 2 900", "create_space", "enter", "fill_in_space c 3 9"}));
  EXPECT_TRUE(
      reader.does({"has_in_space a 1 300", "refresh -> moved", "has_in_space a 1 300 -> missing",
                   "has_in_space b 2 900", "enter", "has_in_space c 3 9", "thread has_in_space c 3 9"}));
  EXPECT_TRUE(ran_quietly(reader.finish()));
}

TEST_F(ReadersOfSegments, EachChangeIsRefusedWithItsCause) {
  ASSERT_TRUE(
      runs(writing(), {"create_pool p 128", "find_root - 128", "fill_in_space a 1 1", "create_space"}));
  expect_refusals(
      {"open_pool p", "find_root - 128", "attach"},
      {"fill - 1 0 -> ended", "allocate -> EROFS", "free_root -> EROFS", "create_pool q 1 -> EROFS",
       "destroy_pool p -> EROFS", "create_space -> EROFS", "kill_space -> EROFS",
       "fill_in_space a 2 1 -> ended", "fill_in_space b 1 1 -> EROFS", "free_in_space a -> EROFS"});
}

}  // namespace
}  // namespace nvtest

// The examples that use spaces and pools.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using SpaceExamples = StoreFixture;

TEST_F(SpaceExamples, ThePipelineHandsWholeSpacesToTheGrantedProgramAlone) {
  const auto copy_named = [&](const std::string& name) {
    std::filesystem::copy_file(example_path("pipeline"), dir_ / name);
    return Command(dir_, {dir_ / name}).env("NVTHREADS_STORE", store_);
  };
  const Command reader = copy_named("reader");
  write_file(dir_ / "text", "to be or not to be\n");
  EXPECT_EQ(output_of(example("pipeline").arg("reader").stdin_from("text")), "");

  // More than a pipe holds, so it has begun to build when the write returns.
  Process unfinished = example("pipeline").arg("reader").piped_stdin().start();
  unfinished.write_input(std::string(kMiB, 'x'));
  kill_and_reap(unfinished);

  EXPECT_THAT(output_of(reader), testing::MatchesRegex("space [0-9]+: be=2 not=1 or=1 to=2\n"));
  EXPECT_EQ(output_of(copy_named("stranger")), "");
}

TEST_F(SpaceExamples, TheKeyValueStoreAnswersAndReportsItsExposure) {
  write_file(
      dir_ / "requests",
      "set a 1\nset a 123456789\nset b xy\nset b ab\nget a\nget b\ndel a\nget a\ndel a\nput a\nset c " +
          std::string(1025, 'x') + "\n");
  const Result result = example("kv").arg("3").stdin_from("requests").run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_EQ(result.out,
            "stored\nstored\nstored\nstored\nvalue cbf43926 MTIzNDU2Nzg5\nvalue 9e83486d YWI=\n"
            "deleted\nmissing\nmissing\ninvalid\ninvalid\n");
  EXPECT_THAT(result.err, testing::MatchesRegex("exposed [0-9.]+% of the time; windows: [45], .* us\n"));
}

TEST_F(SpaceExamples, TheKeyValueStoreKeepsWhatItAnsweredBeforeAKill) {
  Process server = example("kv").arg("3").piped_stdin().start();
  server.write_input("set a ab\nset b 1\ndel b\nset c 1\n");
  ASSERT_TRUE(server.wait_for_output("deleted\n")) << server.err();
  kill_and_reap(server);
  write_file(dir_ / "requests", "get a\nget b\nget c\n");
  EXPECT_EQ(example("kv").stdin_from("requests").run().out, "value 9e83486d YWI=\nmissing\nmissing\n");
}

}  // namespace
}  // namespace nvtest

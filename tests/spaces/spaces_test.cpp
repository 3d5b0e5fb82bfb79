// Spaces and pools. The programs check themselves, and some print reports of denied accesses.
#include "spaces/fixture.h"
#include "support/mode.h"

namespace nvtest {
namespace {

using testing::StartsWith;

TEST_P(SpaceCases, Hold) {
  for (const std::string& memory : GetParam().memories) {
    SCOPED_TRACE(memory);
    const Command command = program_with(memory, {"spaces/" + GetParam().program, GetParam().name});
    if (GetParam().crashes_first && memory != "none") {
      ASSERT_TRUE(was_killed(command.run(std::chrono::seconds(120))));
    }
    EXPECT_TRUE(passed(command.run(std::chrono::seconds(120))));
    if (memory == "none") continue;
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    std::filesystem::remove_all(store_);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , SpaceCases,
    testing::ValuesIn(std::vector<SpaceCase>{
        {"spaces", "two_hundred_terabytes", true, {"tracked", "private", "shared"}},
        {"spaces", "threads_in_two_spaces", false},
        {"spaces", "a_single_mapping_moves", true},
        {"spaces", "many_spaces_in_turn", false},
        {"spaces", "abort_reaches_every_space", true, {"tracked", "private"}},
        {"spaces", "abort_unmakes_and_minds_no_bystander", false, {"tracked", "private"}},
        {"spaces", "an_unlock_is_credited_within_its_space", true, {"tracked", "private"}},
        {"spaces", "a_robust_lock_outlives_its_owner", false},
        {"spaces", "names_and_blocks", false},
        {"spaces", "bad_arguments", false},
        {"spaces", "killing", false},
        {"spaces", "the_kernel_reaches_it", true},
        {"spaces", "locks_belong_to_their_space", true},
        {"spaces", "a_forked_child_has_a_copy", true},
        {"spaces", "scattered_use", true, {"tracked", "private", "shared"}},
        {"pools", "ids_survive", true},
        {"pools", "objects", false},
        {"pools", "lifetimes", false},
        {"pools", "each_window_is_elsewhere", false},
        {"pools", "a_key_locks_the_secret_place", false},
        {"pools", "many_pools", false},
        {"pools", "read_only_and_never_executable", false},
        {"pools", "counted_across_threads", false},
        {"pools", "a_detach_reaches_a_spinning_guest", false},
        {"pools", "a_bound_moves_the_pool", false},
        {"pools", "abort_reaches_a_detached_pool", false, {"tracked", "private"}},
        {"pools", "dependence_follows_a_lock_that_moves", true, {"tracked", "private", "shared"}},
        {"pools", "a_forked_child_has_a_copy", false},
        {"patched", "a_store_follows_a_switch", true, {"tracked", "private"}},
        {"patched", "a_store_misses_a_space_that_was_left_or_killed", false, {"tracked", "private"}},
        {"patched", "a_store_misses_a_detached_pool", false, {"tracked", "private"}},
        {"patched", "a_store_misses_a_read_only_pool", false, {"tracked", "private"}},
        {"patched", "a_store_misses_a_pool_whose_exposure_has_ended", false, {"tracked", "private"}},
        {"patched",
         "a_guests_store_misses_the_pool_once_its_writers_have_left",
         false,
         {"tracked", "private"}},
        {"patched", "a_store_misses_a_destroyed_pool", false, {"tracked", "private"}},
        {"loose", "a_cut_reaches_segments_that_its_thread_never_mapped", true, {"tracked"}},
        {"loose", "a_root_waits_for_what_fills_it", true, {"tracked", "private"}},
        {"loose", "a_holders_commit_keeps_a_new_pool", true, {"tracked", "private"}},
        {"loose", "a_guests_commit_keeps_a_new_pool", true, {"tracked", "private"}}}),
    name_of_space_case);

TEST_F(Spaces, ArenasStaySoundWhenCutsFallAmongAllocations) {
  for (int round = 0; round < (soaking() ? 250 : 10); ++round) {
    ASSERT_TRUE(was_killed(program_with("tracked", {"spaces/loose", "cuts_among_allocations"}).run()));
    ASSERT_TRUE(ran_quietly(tool({"check", store_}).run()));
  }
}

TEST_F(Spaces, TheCatalogueLeaksNoBlockOfAnEntryThatACrashHasLost) {
  ASSERT_TRUE(was_killed(program_with("tracked", {"spaces/loose", "a_cut_falls_after_naming"}).run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 1);
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

TEST_F(Spaces, AnAsynchronousBufferIsRefused) {
  EXPECT_TRUE(was_refused(program_with("shared", {"spaces/spaces", "asynchronous_read"}).run(),
                          {"asynchronous", "space or pool"}));
}

TEST_F(Spaces, TheyMakeDoWithFewerAddresses) {
  const Command limited(
      dir_, {"sh", "-c", "ulimit -v 100663296 && exec \"$0\" within_a_limit", program_path("spaces/spaces")});
  EXPECT_TRUE(ran_quietly(limited.run()));
}

TEST_F(Spaces, PoolsWorkWithoutKeys) {
  for (const char* pages : {"tracked", "private"}) {
    for (const char* name :
         {"a_key_locks_the_secret_place", "counted_across_threads", "abort_reaches_a_detached_pool"})
      EXPECT_TRUE(passed(program_with(pages, {"spaces/pools", name})
                             .env({{"NVTHREADS_KEYS", "0"}, {"NVTHREADS_FRESH", "1"}})
                             .run()));
  }
}

TEST_F(Spaces, ASpacePassesAlongAPipelineToTheProgramThatItWasGrantedTo) {
  std::filesystem::copy_file(program_path("spaces/spaces"), dir_ / "consumer");
  std::filesystem::create_symlink("consumer", dir_ / "link");
  const Command pipeline(
      dir_, {"sh", "-c", "\"$0\" producer link | ./consumer consumer", program_path("spaces/spaces")});
  EXPECT_EQ(output_of(Command(pipeline).env("NVTHREADS_STORE", store_)), "5050\n");
}

TEST_F(Spaces, AProgramThatHasMovedKeepsItsSpacesAndACopyGetsItsOwn) {
  namespace fs = std::filesystem;
  const auto from = [&](const std::string& directory) {
    fs::create_directory(dir_ / directory);
    fs::copy_file(program_path("spaces/counter"), dir_ / directory / "counter",
                  fs::copy_options::skip_existing);
    return Command(dir_, {dir_ / directory / "counter"}).env("NVTHREADS_STORE", store_);
  };
  EXPECT_EQ(output_of(from("first")), "1\n");
  remove_tree(dir_ / "first");
  EXPECT_EQ(output_of(from("second")), "2\n");
  EXPECT_EQ(output_of(from("first")), "3\n");
  EXPECT_EQ(output_of(from("second")), "4\n");
  EXPECT_EQ(output_of(from("copy")), "1\n");
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
  for (const char* directory : {"second", "copy"}) remove_tree(dir_ / directory);
  EXPECT_TRUE(was_refused(from("third").run(), {"may have moved", "NVTHREADS_IDENTITY"}));
}

TEST_F(Spaces, KillingAndFreeingGiveTheDiskBack) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    for (const char* manner : {"free_filling", "kill_filled"}) {
      output_of(program_with(pages, {"spaces/spaces", "fill"}));
      EXPECT_GE(disk_usage(), 8 * kMiB);
      output_of(program_with(pages, {"spaces/spaces", manner}));
      EXPECT_LT(disk_usage(), 2 * kMiB) << pages << " " << manner;
    }
  }
}

TEST_F(Spaces, APointerKeptAcrossADetachIsReportedAndThenKills) {
  const Result result = program({"spaces/pools", "pointer_kept_across_a_detach"}).run();
  EXPECT_EQ(result.signal, SIGSEGV);
  EXPECT_THAT(result.err, StartsWith("nvthreads: denied: thread "));
  EXPECT_THAT(result.err, HasSubstr(" may not write " + result.out.substr(0, result.out.size() - 1) +
                                    ", where the pool \"sec\"rets\" lay until it was detached"));
  EXPECT_THAT(result.err, HasSubstr(" trespass+"));
  EXPECT_THAT(program({"spaces/pools", "id_of_a_detached_pool"}).run().err,
              HasSubstr("an id whose pool is not attached"));
}

TEST_F(Spaces, TheStatisticsHaveEachPoolsExposure) {
  const std::string statistics = statistics_of(program({"spaces/pools", "one_window"}));
  ASSERT_EQ(json_size(statistics, "pools"), 1);
  EXPECT_EQ(json_string(statistics, "pools/0/name"), "sec\"rets");
  EXPECT_EQ(json_integer(statistics, "pools/0/windows"), 1);
  EXPECT_EQ(json_integer(statistics, "pools/0/overruns"), 0);
  EXPECT_GT(json_integer(statistics, "pools/0/longest_ns"), 0);
  EXPECT_EQ(json_integer(statistics, "moves"), 1);
}

TEST_F(Spaces, TypedPointersSurvive) {
  for (const std::string verb : {"built", "found"})
    EXPECT_EQ(output_of(program({"spaces/pool_pointers"})), verb + " 987654321");
}

TEST_F(Spaces, ThePoolsOfAProgramThatStartsAfreshGoAndOthersStay) {
  ASSERT_EQ(output_of(program({"spaces/resident", "accounts"})), "1\n");
  for (int round = 0; round < 3; ++round) EXPECT_EQ(output_of(program({"spaces/tenant", "first"})), "1\n");
  EXPECT_EQ(json_size(inspect(), "pools"), 2);
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 4);
}

}  // namespace
}  // namespace nvtest

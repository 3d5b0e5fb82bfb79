// Spaces and pools. The programs check themselves, and some print reports of denied accesses.
#include "persistent/fixture.h"

namespace nvtest {
namespace {

using testing::StartsWith;

class Vaults : public StoreFixture {
 protected:
  // `memory` is a page policy, or "none" for no store.
  Command program_with(const std::string& memory, const Arguments& arguments) const {
    return program(arguments).env(memory == "none" ? "NVTHREADS_PERSIST" : "NVTHREADS_PAGES", memory);
  }
};

struct VaultCase {
  std::string program;
  std::string name;
  bool crashes_first;
  Arguments memories = {"private", "shared", "none"};
};

void PrintTo(const VaultCase& each, std::ostream* out) { *out << each.name; }  // NOLINT(*-identifier-naming)

class VaultCases : public Vaults, public testing::WithParamInterface<VaultCase> {};

TEST_P(VaultCases, Hold) {
  for (const std::string& memory : GetParam().memories) {
    SCOPED_TRACE(memory);
    const Command command = program_with(memory, {GetParam().program, GetParam().name});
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
    , VaultCases,
    testing::ValuesIn(std::vector<VaultCase>{
        {"spaces", "two_hundred_terabytes", true, {"private", "shared"}},
        {"spaces", "threads_in_two_spaces", false},
        {"spaces", "a_single_mapping_moves", true},
        {"spaces", "many_spaces_in_turn", false},
        {"spaces", "abort_reaches_every_space", true, {"private"}},
        {"spaces", "abort_unmakes_and_minds_no_bystander", false, {"private"}},
        {"spaces", "an_unlock_is_credited_within_its_space", true, {"private"}},
        {"spaces", "a_robust_lock_outlives_its_owner", false},
        {"spaces", "names_and_blocks", false},
        {"spaces", "bad_arguments", false},
        {"spaces", "killing", false},
        {"spaces", "the_kernel_reaches_it", true},
        {"spaces", "locks_belong_to_their_space", true},
        {"spaces", "a_forked_child_has_a_copy", true},
        {"spaces", "scattered_use", true, {"private", "shared"}},
        {"containers_in_spaces", "privileges", false},
        {"containers_in_spaces", "a_stored_domain_is_closed", true, {"private", "shared"}},
        {"containers_in_spaces", "they_go_with_their_space", false, {"private"}},
        {"sealed_vaults", "", true, {"shared"}},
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
        {"pools", "abort_reaches_a_detached_pool", false, {"private"}},
        {"pools", "dependence_follows_a_lock_that_moves", true, {"private", "shared"}},
        {"pools", "a_forked_child_has_a_copy", false}}),
    [](const auto& test) { return test.param.program + "_" + test.param.name; });

TEST_F(Vaults, AnAsynchronousBufferIsRefused) {
  EXPECT_TRUE(was_refused(program_with("shared", {"spaces", "asynchronous_read"}).run(),
                          {"asynchronous", "space or pool"}));
}

TEST_F(Vaults, TheyMakeDoWithFewerAddresses) {
  const Command limited(
      dir_, {"sh", "-c", "ulimit -v 100663296 && exec \"$0\" within_a_limit", persistent_path("spaces")});
  EXPECT_TRUE(ran_quietly(limited.run()));
}

TEST_F(Vaults, PoolsWorkWithoutKeys) {
  for (const char* name :
       {"a_key_locks_the_secret_place", "counted_across_threads", "abort_reaches_a_detached_pool"})
    EXPECT_TRUE(
        passed(program({"pools", name}).env({{"NVTHREADS_KEYS", "0"}, {"NVTHREADS_FRESH", "1"}}).run()));
}

TEST_F(Vaults, ASpacePassesAlongAPipelineToTheProgramThatItWasGrantedTo) {
  std::filesystem::copy_file(persistent_path("spaces"), dir_ / "consumer");
  std::filesystem::create_symlink("consumer", dir_ / "link");
  const Command pipeline(
      dir_, {"sh", "-c", "\"$0\" producer link | ./consumer consumer", persistent_path("spaces")});
  EXPECT_EQ(output_of(Command(pipeline).env("NVTHREADS_STORE", store_)), "5050\n");
}

TEST_F(Vaults, AProgramThatHasMovedKeepsItsSpacesAndACopyGetsItsOwn) {
  namespace fs = std::filesystem;
  const auto from = [&](const std::string& directory) {
    fs::create_directory(dir_ / directory);
    fs::copy_file(persistent_path("space_counter"), dir_ / directory / "counter",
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

TEST_F(Vaults, KillingAndFreeingGiveTheDiskBack) {
  for (const char* pages : {"private", "shared"}) {
    for (const char* manner : {"free_filling", "kill_filled"}) {
      output_of(program_with(pages, {"spaces", "fill"}));
      EXPECT_GE(disk_usage(), 8 * kMiB);
      output_of(program_with(pages, {"spaces", manner}));
      EXPECT_LT(disk_usage(), 2 * kMiB) << pages << " " << manner;
    }
  }
}

TEST_F(Vaults, APointerKeptAcrossADetachIsReportedAndThenKills) {
  const Result result = program({"pools", "pointer_kept_across_a_detach"}).run();
  EXPECT_EQ(result.signal, SIGSEGV);
  EXPECT_THAT(result.err, StartsWith("nvthreads: denied: thread "));
  EXPECT_THAT(result.err, HasSubstr(" may not write " + result.out.substr(0, result.out.size() - 1) +
                                    ", where the pool \"sec\"rets\" lay until it was detached"));
  EXPECT_THAT(result.err, HasSubstr(" trespass+"));
  EXPECT_THAT(program({"pools", "id_of_a_detached_pool"}).run().err,
              HasSubstr("an id whose pool is not attached"));
}

TEST_F(Vaults, TheStatisticsHaveEachPoolsExposure) {
  const std::string statistics = statistics_of(program({"pools", "one_window"}));
  EXPECT_THAT(
      statistics,
      testing::ContainsRegex(R"("pools": \[\{"name": "sec.u0022rets", .*"windows": 1, "overruns": 0\}\]\})"));
  EXPECT_THAT(statistics, testing::ContainsRegex("\"longest_ns\": [1-9]"));
  EXPECT_EQ(json_integer(statistics, "moves"), 1);
}

TEST_F(Vaults, TypedPointersSurvive) {
  for (int run = 0; run < 2; ++run) EXPECT_EQ(output_of(program({"pool_pointers"})), "987654321");
}

}  // namespace
}  // namespace nvtest

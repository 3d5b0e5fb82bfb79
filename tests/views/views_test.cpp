// Memory views through smv_lib.h. The programs check themselves, and most print reports of denied accesses.
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using testing::IsEmpty;
using testing::IsSupersetOf;

class Views : public StoreFixture {};

class ViewCases : public Views, public testing::WithParamInterface<Arguments> {};

TEST_P(ViewCases, Hold) { EXPECT_TRUE(passed(program(GetParam()).run(std::chrono::seconds(120)))); }

INSTANTIATE_TEST_SUITE_P(, ViewCases,
                         testing::ValuesIn(std::vector<Arguments>{
                             {"views/privileges", "volatile_combinations"},
                             {"views/privileges", "revocation_reaches_a_spinner"},
                             {"views/privileges", "changes_reach_a_sleeper"},
                             {"views/privileges", "only_managers_manage"},
                             {"views/privileges", "managers_wait_for_each_other"},
                             {"views/privileges", "bad_arguments"},
                             {"views/domains", "crowd_of_views"},
                             {"views/domains", "private_stacks"},
                             {"views/domains", "successive_threads"},
                             {"views/domains", "killed_view_keeps_nothing"},
                             {"views/domains", "killed_domain_is_zeroed"},
                             {"views/domains", "malloc_goes_to_the_domain"},
                             {"views/domains", "allocator_under_load"},
                             {"views/domains", "without_global_access"},
                             {"views/domains", "with_global_access"},
                             {"views/domains", "forked_child"},
                             {"views/domains", "view_works_again_after_a_fork"},
                             {"views/domains", "helper_threads_lend_no_rights"},
                             {"views/domains", "too_many_stacks"},
                             {"views/domains", "freed_memory_goes_back"},
                             {"views/reuse", "leaked_blocks_stay_private"},
                             {"views/reuse", "protection_reaches_every_thread"},
                             {"views/stored", "abort_takes_allocations_back"},
                             {"views/sealed", "privileges_are_frozen"}}),
                         [](const auto& test) { return test.param[1]; });

TEST_F(Views, ADenialIsReportedAndThenKills) {
  const Result result = program({"views/privileges", "unhandled_denial"}).run();
  EXPECT_EQ(result.signal, SIGSEGV);
  std::string thread, view, domain, address;  // NOLINT(*-isolate-declaration)
  std::istringstream(result.out) >> thread >> view >> domain >> address;
  EXPECT_THAT(result.err, testing::StartsWith("nvthreads: denied: thread " + thread + " in view " + view +
                                              " may not write " + address + " in domain " + domain +
                                              "\nnvthreads:   #0 "));
  EXPECT_THAT(result.err, HasSubstr(" trespass+"));
  EXPECT_EQ(result.err.find("#0 "), result.err.rfind("#0 "));
}

TEST_F(Views, APrivateStackOverflowsIntoItsGuard) {
  const Result result = program({"views/domains", "stack_overflow"}).run();
  EXPECT_EQ(result.exit_code, SIGSEGV) << result;
  EXPECT_EQ(result.err, "");
}

TEST_F(Views, ADoubleFreeIsRefused) {
  EXPECT_TRUE(was_refused(program({"views/domains", "double_free"}).run(), {"freed twice"}));
}

TEST_F(Views, AVolatileDomainReachesNoCoreOrStore) {
  ASSERT_TRUE(ran_quietly(
      program({"views/domains", "kept_from_cores_and_stores"}).env("NVTHREADS_PERSIST", "heap").run()));
  std::string stored;
  for (const auto& entry : std::filesystem::directory_iterator(store_)) stored += read_file(entry.path());
  EXPECT_NE(stored.find("persistent-marker"), std::string::npos);
  EXPECT_EQ(stored.find("volatile-marker"), std::string::npos);
}

TEST_F(Views, AProgramForTheOriginalLibraryRunsAndMakesNoStore) {
  EXPECT_EQ(output_of(program({"views/legacy"})), "hello from a view\nagain from a view\n");
  EXPECT_FALSE(std::filesystem::exists(store_));
}

TEST_F(Views, ADomainOfFormat1Opens) {
  unpack_store("format-1-domain");
  EXPECT_TRUE(ran_quietly(program({"views/stored", "read_keepsake"}).run()));
}

// The page policy, and the medium.
class StoredDomains : public Views, public testing::WithParamInterface<std::tuple<std::string, bool>> {
 protected:
  Command with_setup(const Arguments& arguments) const {
    const auto& [pages, on_pmem] = GetParam();
    return program(arguments).env("NVTHREADS_PAGES", pages).env("PMEM_IS_PMEM_FORCE", on_pmem ? "1" : "0");
  }

  void expect_two_runs(const std::string& name) const {
    const Command command = with_setup({"views/stored", name});
    ASSERT_TRUE(was_killed(command.run()));
    EXPECT_TRUE(passed(command.run()));
  }
};

std::string name_of_setup(const testing::TestParamInfo<StoredDomains::ParamType>& test) {
  return std::get<0>(test.param) + (std::get<1>(test.param) ? "_pmem" : "");
}

TEST_P(StoredDomains, ObeyEveryCombinationOfPrivileges) {
  EXPECT_TRUE(
      passed(with_setup({"views/privileges", "persistent_combinations"}).run(std::chrono::seconds(120))));
}

TEST_P(StoredDomains, LoseOnlyOpenRegions) { expect_two_runs("open_region_is_lost"); }

TEST_P(StoredDomains, AreHiddenAsSoonAsTheStoreOpens) { expect_two_runs("hidden_from_the_start"); }

TEST_P(StoredDomains, StayKilled) { expect_two_runs("killed_for_good"); }

TEST_P(StoredDomains, LeaveNoCopyWithinReach) {
  EXPECT_TRUE(passed(with_setup({"views/stored", "no_copy_is_within_reach"}).run()));
}

TEST_P(StoredDomains, CannotBeReachedByForkOrDeclaredWrites) {
  EXPECT_TRUE(passed(with_setup({"views/stored", "no_way_round"}).run()));
}

TEST_P(StoredDomains, DenyAStoreWhoseSiteHasBeenAllowed) {
  EXPECT_TRUE(passed(with_setup({"views/stored", "a_patched_store_obeys_its_privileges"}).run()));
}

TEST_P(StoredDomains, KeepTheirMetadataThroughKills) {
  std::mt19937 random(6);  // NOLINT(cert-msc*): reproducible
  long recovered = 0;
  for (int round = 0; round < (soaking() ? 250 : 6); ++round) {
    Process run = with_setup({"views/stored", "lists_until_killed"}).start();
    ASSERT_TRUE(run.wait_for_output("\n")) << run.err();
    recovered += std::stol(run.out());
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 30000));
    kill_and_reap(run);
  }
  EXPECT_GT(recovered, 0);
  EXPECT_TRUE(tool({"check", store_}).run().ok());
}

INSTANTIATE_TEST_SUITE_P(, StoredDomains,
                         testing::Combine(testing::Values("tracked", "private", "shared"), testing::Bool()),
                         name_of_setup);

// With tracked pages, a commit takes other threads' writes outside regions along.
class CutDomains : public StoredDomains {};

TEST_P(CutDomains, LeaveNoCopyWithTheThreadThatCut) { expect_two_runs("no_copy_stays_after_a_cut"); }

TEST_P(CutDomains, OutlastTheirSecrets) { expect_two_runs("a_new_domain_outlasts_its_secrets"); }

TEST_P(CutDomains, HaveNoRootThatIsHalfFilled) { expect_two_runs("a_root_waits_for_what_fills_it"); }

INSTANTIATE_TEST_SUITE_P(, CutDomains, testing::Combine(testing::Values("tracked"), testing::Bool()),
                         name_of_setup);

class Seals : public Views {
 protected:
  std::set<std::string> open_routes(const std::string& name) const {
    const Result result = program({"views/sealed", name}).env("STORE_PATH", store_).run();
    EXPECT_TRUE(passed(result));
    std::istringstream lines(result.out);
    return {std::istream_iterator<std::string>(lines), {}};
  }
};

// The machine's own rules may close the others.
TEST_F(Seals, AreNeededToCloseTheRoutes) {
  EXPECT_THAT(open_routes("routes"), IsSupersetOf({"maps_log",
                                                   "maps_domain",
                                                   "maps_stored_domain",
                                                   "exec",
                                                   "sendmsg",
                                                   "store_file",
                                                   "store_file_to_truncate",
                                                   "read_descriptor",
                                                   "map_descriptor",
                                                   "copy_descriptor",
                                                   "dup_descriptor",
                                                   "reopen_descriptor",
                                                   "mprotect_other",
                                                   "mprotect_stored",
                                                   "mprotect_read_only",
                                                   "madvise_read_only",
                                                   "mremap",
                                                   "remap_file_pages",
                                                   "mmap_over",
                                                   "munmap"}));
}

TEST_F(Seals, CloseEveryRoute) { EXPECT_THAT(open_routes("sealed_routes"), IsEmpty()); }

TEST_F(Seals, CloseEveryRouteWithoutLandlock) {
  EXPECT_THAT(open_routes("sealed_routes_without_landlock"), IsEmpty());
}

TEST_F(Seals, HoldTheMainThreadToo) { EXPECT_THAT(open_routes("main_thread_seals_itself"), IsEmpty()); }

TEST_F(Seals, LeaveOrdinaryWorkAndRecoveryAlone) {
  const Command command = program({"views/sealed", "sealed_thread_works"});
  ASSERT_TRUE(was_killed(command.run()));
  EXPECT_TRUE(ran_quietly(command.run()));
}

TEST_F(Seals, AreRefusedWhereThreadsWriteTheLog) {
  for (const std::string pages : {"tracked", "private"}) {
    const Result result = program({"views/sealed", "refused"}).env("NVTHREADS_PAGES", pages).run();
    EXPECT_TRUE(passed(result));
    EXPECT_TRUE(is_one_message(result.err, {pages + " pages", "NVTHREADS_PAGES=shared"}));
    remove_tree(store_);
  }
}

TEST_F(Seals, KeepTheReplicaOutOfReach) {
  // The program looks for ways into any directory that is named "store".
  const std::filesystem::path hidden = dir_ / "second/store";
  const Command sealed =
      program({"views/sealed", "sealed_routes"})
          .env({{"NVTHREADS_STORE", dir_ / "first"}, {"NVTHREADS_REPLICA", hidden}, {"STORE_PATH", hidden}});
  const Result result = sealed.run();
  EXPECT_TRUE(result.ok() && result.out.empty()) << result;
}

}  // namespace
}  // namespace nvtest

// What a program can do at a patched store. Each case ends in a kill, after which its writes must come back.
#include "tracked/fixture.h"

namespace nvtest {
namespace {

using StoreSites = OnEachPath;

TEST_P(StoreSites, HandlersSeeOnlyTheProgramsOwnCode) {
  expect_recoveries("signals",
                    {"storm", "storm_in_a_region_that_aborts", "handler_jumps_out", "storm_in_strings"});
}

TEST_P(StoreSites, FaultAndResumeAsTheyDoNatively) {
  expect_recoveries("signals", {"bad_pointers", "store_raises_x87_exception", "steps_through_itself"});
}

TEST_P(StoreSites, CanBeUnwoundFrom) {
  expect_recoveries("signals", {"cancellation"});
  expect_recoveries("exceptions", {"thrown_from_a_store"});
}

TEST_P(StoreSites, FollowCodeThatChanges) {
  expect_recoveries("code", {"another_library_at_the_same_address", "generated_in_writable_code",
                             "generated_between_protections", "generated_through_another_mapping",
                             "generated_with_an_absolute_address", "edits_its_own_text"});
}

TEST_P(StoreSites, NeedNoWritableCode) {
  expect_recoveries(
      "code", {"writable_code_is_denied", "writable_code_is_filtered", "writable_code_is_denied_later"});
}

TEST_P(StoreSites, MayLieBesideSystemCalls) {
  expect_recoveries("code", {"stores_then_calls_are_patched", "calls_then_stores_are_patched"});
}

TEST_P(StoreSites, RunInNewThreadsAndProcesses) {
  expect_recoveries("contexts", {"threads_start_after_patching", "forked_child_runs_the_sites",
                                 "vforked_child_runs_the_sites"});
}

TEST_P(StoreSites, LeaveGsToTheProgram) {
  expect_recoveries("contexts",
                    {"sets_gs_before_patching", "sets_gs_after_patching", "writes_gs_after_patching"});
}

TEST_P(StoreSites, ShareAPageWithTheKernel) {
  expect_recoveries("contexts", {"futexes", "reads_share_a_page"});
}

TEST_P(StoreSites, RunOnStacksInAPersistentHeap) {
  expect_recovery(on_path({"contexts", "coroutines"}).env("NVTHREADS_PERSIST", "heap"));
}

INSTANTIATE_TEST_SUITE_P(, StoreSites, OnEachPath::paths(), testing::PrintToStringParamName());

using StorePatches = TrackedFixture;

TEST_F(StorePatches, GoWhereTheyCostMoreThanTheySave) {
  for (const char* name : {"turns_volatile", "turns_dense", "neighbour_turns_volatile"}) {
    SCOPED_TRACE(name);
    expect_recovery(tracked(kDefaultPath, {"code", name}));
  }
}

TEST_F(StorePatches, FindRoomBesideLargeMappings) {
  expect_recovery(tracked(kDefaultPath, {"code", "large_mappings_leave_room_for_stubs"}));
}

TEST_F(StorePatches, KeepTheirStubsFromTheProgramsMappings) {
  expect_recovery(tracked(kDefaultPath, {"code", "unmaps_a_hole_with_stubs"}));
  EXPECT_TRUE(was_refused(tracked(kDefaultPath, {"code", "maps_over_stubs"}).run(), {"mmap over"}));
}

TEST_F(StorePatches, WorkAtAFixedAddress) {
  for (const char* name : {"storm", "bad_pointers"}) {
    SCOPED_TRACE(name);
    expect_recovery(tracked(kBytePath, {"signals_no_pie", name}));
  }
}

TEST_F(StorePatches, KeepADebuggersBreakpoints) {
  for (const char* place : {"0", "1", "2", "3", "4", "5"}) {
    for (const char* when : {"before", "after"}) {
      SCOPED_TRACE(testing::Message() << "place " << place << ", set " << when << " patching");
      expect_recovery(tracked(kDefaultPath, {"debugger", place, when}));
    }
  }
}

TEST_F(StorePatches, TheStatisticsNameTheSitesThatFaultedMost) {
  const std::string statistics =
      statistics_of(tracked({"", "0", "bytes"}, {"code", "fault_unevenly"}).env("STAY_ALIVE", "1"));
  EXPECT_EQ(json_integer(statistics, "store_sites/0/faults"), 720);
  EXPECT_EQ(json_string(statistics, "store_sites/0/symbol"), "store_long");
  EXPECT_EQ(json_integer(statistics, "store_sites/0/offset"), 5);
  EXPECT_THAT(json_string(statistics, "store_sites/0/object"), testing::EndsWith("tracked/code"));
  const std::string address = json_string(statistics, "store_sites/0/address");
  EXPECT_THAT(output_of(Command(dir_, {"nm", program_path("tracked/code")})),
              HasSubstr(address.substr(2) + " T long_site\n"));

  EXPECT_EQ(json_integer(statistics, "store_sites/1/faults"), 480);
  EXPECT_EQ(json_string(statistics, "store_sites/1/symbol"), "plugin_store");
  EXPECT_THAT(json_string(statistics, "store_sites/1/object"), testing::EndsWith("/plugin0.so"));

  // Generated code has neither.
  EXPECT_EQ(json_integer(statistics, "store_sites/2/faults"), 240);
  EXPECT_THAT(statistics, testing::ContainsRegex("\"symbol\": ?null,[^}]*\"object\": ?null"));
}

}  // namespace
}  // namespace nvtest

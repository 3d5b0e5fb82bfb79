// Every form of store leaves the registers and memory as it does natively, is taken back exactly, and
// replays.
#include "support/mode.h"
#include "tracked/fixture.h"

namespace nvtest {
namespace {

class StoreForms : public OnEachPath {
 protected:
  static Arguments seeds() {
    Arguments all;
    for (int seed = 1; seed <= (soaking() ? 200 : 2); ++seed) all.push_back(std::to_string(seed));
    return all;
  }
};

TEST_P(StoreForms, RunAsTheyDoNativelyAndReplay) {
  for (const std::string& seed : seeds()) {
    SCOPED_TRACE(seed);
    expect_recovery(on_path({"forms", "match_native", seed}));
  }
}

TEST_P(StoreForms, ClaimNoByteOfAnotherThreads) {
  for (const std::string& seed : seeds()) {
    SCOPED_TRACE(seed);
    expect_recovery(on_path({"forms", "spare_neighbours", seed}));
  }
}

TEST_P(StoreForms, TakeThePathThatIsAskedFor) {
  constexpr int kFewestStores = 3000;
  Command command = on_path({"forms", "match_native_plainly", "1"});
  const Result result = command.env({{"STAY_ALIVE", "1"}, {"NVTHREADS_STATS", statistics_}}).run();
  ASSERT_TRUE(ran_quietly(result));
  const std::string statistics = read_file(statistics_);
  const bool opens_pages = GetParam().stores == "pages";
  if (opens_pages) {
    EXPECT_GT(json_integer(statistics, "opened_pages"), kFewestStores / 10);
  } else {
    EXPECT_EQ(json_integer(statistics, "opened_pages"), 0);
  }
  if (opens_pages || GetParam().patch == "0") {
    EXPECT_THAT(result.out, testing::Not(HasSubstr("patched: ")));
    // The allocator's stores to its records are noted on every path, so that they can be checked.
    EXPECT_LE(json_integer(statistics, "patched_stores"), GetParam().patch == "0" ? 0 : 4);
    EXPECT_GT(json_integer(statistics, "faults"), opens_pages ? kFewestStores / 10 : kFewestStores);
  } else {
    EXPECT_THAT(result.out, testing::Not(HasSubstr("as it was: ")));
    EXPECT_GT(json_integer(statistics, "patched_stores"), 80);
    EXPECT_LT(json_integer(statistics, "faults"), kFewestStores / 5);
  }
}

INSTANTIATE_TEST_SUITE_P(, StoreForms, OnEachPath::paths(), testing::PrintToStringParamName());

using OtherForms = TrackedFixture;

TEST_F(OtherForms, RunAtAFixedAddress) {
  expect_recovery(tracked(kDefaultPath, {"forms_no_pie", "match_native", "3"}));
}

TEST_F(OtherForms, IncludeEachVariantOfTheCLibrarysFunctions) {
  const std::string without_avx512 = "glibc.cpu.hwcaps=-AVX512F,-AVX512VL";
  for (const std::string& tunables :
       {without_avx512, without_avx512 + ",-AVX2,-AVX_Fast_Unaligned_Load,-ERMS",
        std::string("glibc.cpu.x86_rep_stosb_threshold=256:glibc.cpu.x86_rep_movsb_threshold=1100")}) {
    SCOPED_TRACE(tunables);
    expect_recovery(tracked(kBytePath, {"forms", "match_native", "4"}).env("GLIBC_TUNABLES", tunables));
  }
}

}  // namespace
}  // namespace nvtest

// NVTHREADS_VIEWS, and its policy file.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class AutomaticViews : public StoreFixture {
 protected:
  Command under(const std::string& mode, Arguments arguments) const {
    arguments.insert(arguments.begin(), "views/unaware");
    return program(arguments).preload().env("NVTHREADS_VIEWS", mode).env("NVTHREADS_POLICY", policy_);
  }

  const std::filesystem::path policy_ = dir_ / "policy";
};

class Crossings : public AutomaticViews, public testing::WithParamInterface<std::string> {};

TEST_P(Crossings, AreDeniedUntilAnAuditHasSeenThem) {
  const Result denied = under("auto", {GetParam()}).unset_env("NVTHREADS_POLICY").run();
  EXPECT_FALSE(denied.ok());
  // A system call only fails, at which the program aborts.
  EXPECT_THAT(denied.err, HasSubstr(GetParam() == "through_the_kernel" ? "SIGABRT" : "nvthreads: denied: "));
  const Result audit = under("audit", {GetParam()}).run();
  ASSERT_TRUE(audit.ok()) << audit;
  EXPECT_TRUE(is_one_message(audit.err, {"audit: ", "allocated at unaware@"}));
  EXPECT_TRUE(ran_quietly(under("auto", {GetParam()}).run()));
  // The policy shares that site, and no other.
  for (const char* key : {"strdup", "new"}) {
    const Result theft = under("auto", {GetParam(), key}).run();
    EXPECT_EQ(theft.out, "");
    EXPECT_THAT(theft.err, HasSubstr("may not read"));
  }
  EXPECT_TRUE(ran_quietly(under("audit", {GetParam()}).run()));
  EXPECT_FALSE(std::filesystem::exists(store_));
}

INSTANTIATE_TEST_SUITE_P(, Crossings,
                         testing::Values("from_malloc", "from_new", "from_strdup", "through_the_kernel",
                                         "only_freed", "from_a_stack", "with_std_thread", "after_a_fork",
                                         "in_a_workers_child", "as_code", "all_at_once"),
                         [](const auto& test) { return test.param; });

TEST_F(AutomaticViews, ReuseTheDomainsOfThreadsThatHaveGone) {
  write_file(policy_, "");
  EXPECT_TRUE(ran_quietly(under("auto", {"many_threads"}).run()));
  EXPECT_TRUE(ran_quietly(under("auto", {"many_leaking_threads"}).run()));
}

TEST_F(AutomaticViews, LetAThreadRunACommandFromAnothersHeap) {
  for (const char* mode : {"audit", "auto"}) EXPECT_TRUE(ran_quietly(under(mode, {"run_a_command"}).run()));
}

TEST_F(AutomaticViews, AuditsAddToAnEditedPolicy) {
  ASSERT_TRUE(under("audit", {"from_malloc"}).run().ok());
  std::string text = read_file(policy_);
  text.pop_back();
  write_file(policy_, "\xef\xbb\xbf\r\n  " + text.replace(text.find('\n'), 1, "\r") +
                          "\t# a note without a line's end");
  ASSERT_TRUE(under("audit", {"from_new"}).run().ok());
  for (const char* name : {"from_malloc", "from_new"}) EXPECT_TRUE(ran_quietly(under("auto", {name}).run()));
}

TEST_F(AutomaticViews, AnAuditHasADefaultPolicy) {
  ASSERT_TRUE(under("audit", {"from_malloc"}).unset_env("NVTHREADS_POLICY").run().ok());
  EXPECT_TRUE(ran_quietly(under("auto", {"from_malloc"}).env("NVTHREADS_POLICY", "unaware.nvpolicy").run()));
}

TEST_F(AutomaticViews, APolicyOfAnotherBuildSharesNothing) {
  ASSERT_TRUE(under("audit", {"from_malloc"}).run().ok());
  std::string text = read_file(policy_);
  write_file(policy_, text.replace(text.find('@') + 1, 16, "0123456789abcdef"));
  const Result result = under("auto", {"from_malloc"}).run();
  EXPECT_EQ(result.signal, SIGSEGV);
  EXPECT_THAT(result.err, HasSubstr("another build of unaware"));
}

TEST_F(AutomaticViews, RefuseWhatCannotWork) {
  EXPECT_TRUE(was_refused(under("auto", {"from_malloc"}).run(), {policy_, "No such file"}));
  for (const char* line : {"nonsense", "a@1+0x", "a@zz+0x1", "@1+0x1", "a@1+0x1 b@1+0x1"}) {
    write_file(policy_, std::string("# fine\n") + line);
    for (const char* mode : {"auto", "audit"})
      EXPECT_TRUE(was_refused(under(mode, {"from_malloc"}).run(), {"policy:2:"}));
    EXPECT_EQ(read_file(policy_), std::string("# fine\n") + line);
  }
  EXPECT_TRUE(was_refused(under("audit", {}).env("NVTHREADS_POLICY", ".").run(), {"Is a directory"}));
  EXPECT_TRUE(
      was_refused(under("auto", {}).env("NVTHREADS_PERSIST", "heap").run(), {"NVTHREADS_VIEWS", "heap"}));
}

}  // namespace
}  // namespace nvtest

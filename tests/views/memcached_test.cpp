// An unmodified server in automatic views.
#include <gmock/gmock.h>

#include "real_programs/memcached.h"

namespace nvtest {
namespace {

TEST(RealPrograms, MemcachedServesInViewsWithAnAuditedPolicy) {
  const TempDir dir;
  Command command = memcached(dir).env("NVTHREADS_POLICY", dir / "policy").env("NVTHREADS_VIEWS", "audit");
  // What crosses between threads depends on the schedule, so audits go on until one finds nothing new.
  std::string policy;
  for (int audits = 0;; ++audits) {
    ASSERT_LT(audits, 20) << "every audit finds more: " << policy;
    const Result audit = serve_clients(dir, command);
    ASSERT_TRUE(passed(audit));
    const std::string before = std::exchange(policy, read_file(dir / "policy"));
    if (audits > 0 && audit.err.empty()) {
      EXPECT_EQ(policy, before);
      break;
    }
    ASSERT_THAT(audit.err, testing::MatchesRegex("(nvthreads: audit: [^\n]+\n)+"));
    ASSERT_TRUE(policy.size() > before.size() && policy.starts_with(before)) << before << "became\n"
                                                                             << policy;
  }

  const Result enforced = serve_clients(dir, command.env("NVTHREADS_VIEWS", "auto"));
  EXPECT_TRUE(ran_quietly(enforced));
}

TEST(RealPrograms, MemcachedIsDeniedInViewsWithoutAPolicy) {
  const TempDir dir;
  const Result result = memcached(dir).env("NVTHREADS_VIEWS", "auto").run();
  EXPECT_EQ(result.signal, SIGSEGV) << result;
  EXPECT_TRUE(result.err.starts_with("nvthreads: denied: ")) << result;
}

}  // namespace
}  // namespace nvtest

// An unmodified server in automatic views.
#include "real_programs/memcached.h"

namespace nvtest {
namespace {

TEST(RealPrograms, MemcachedServesInViewsWithAnAuditedPolicy) {
  const TempDir dir;
  Command command = memcached(dir).env("NVTHREADS_POLICY", dir / "policy").env("NVTHREADS_VIEWS", "audit");
  const Result first = serve_clients(dir, command);
  ASSERT_TRUE(first.ok() && first.err.starts_with("nvthreads: audit: ")) << first;
  // What crosses between threads depends on the schedule, so one audit may not see it all.
  for (int audits = 1; audits < 8 && !serve_clients(dir, command).err.empty();) ++audits;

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

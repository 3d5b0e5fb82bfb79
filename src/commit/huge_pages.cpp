#include "commit/huge_pages.h"

#include "commit/working_copy.h"
#include "os/files/line_reader.h"
#include "os/time_budget.h"

namespace nv::commit {
namespace {

constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older headers lack.
// About what the small pages would cost at worst, as where a hypervisor has yet to back them. Beyond that,
// the kernel is busy compacting memory.
constexpr Duration kFairCost = 8ms;
constexpr Duration kMostWaste = 100ms;

struct HugePages {
  bool are_allowed = false;
  os::Lock lock;
  os::TimeBudget waste;

  void unlock() { lock.reset(); }
};
NV_SHARED_STATE(HugePages, huge_pages, /*fork=*/&HugePages::unlock, /*resume=*/os::kKept);

}  // namespace

// The kernel would obey this advice even where huge pages are turned off.
void look_for_huge_pages() {
  os::LineReader setting("/sys/kernel/mm/transparent_hugepage/enabled");
  const std::optional<std::string_view> line = setting.next();
  huge_pages.are_allowed = line && !line->ends_with("[never]") && os::sys(SYS_madvise, 0, 0, kCollapse) == 0;
}

bool are_huge_pages_worth_asking() {
  if (!huge_pages.are_allowed) return false;
  const Duration now = os::now();
  const os::Locked locked(huge_pages.lock);
  return huge_pages.waste.allows(now, kMostWaste);
}

bool make_huge(Address address, Address mapping) {
  const Duration start = os::read_clock(CLOCK_THREAD_CPUTIME_ID);
  // The kernel refuses a range that is all holes.
  working_file->call(SYS_fallocate, 0, kPagesOffset + offset_of(address), kPageSize);
  const bool is_made = os::sys(SYS_madvise, mapping, kHugePageSize, kCollapse) == 0;
  const Duration waste = os::read_clock(CLOCK_THREAD_CPUTIME_ID) - start - (is_made ? kFairCost : 0ns);
  if (waste > 0ns) {
    const Duration now = os::now();
    const os::Locked locked(huge_pages.lock);
    huge_pages.waste.spend(now, waste);
  }
  return is_made;
}

}  // namespace nv::commit

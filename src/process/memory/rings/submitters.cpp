#include "process/memory/rings/rings.h"

#include "os/atomic.h"
#include "process/memory/address_space.h"
#include "process/memory/change.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

struct Submitters {
  std::atomic<bool> includes[kMaxThreads];
  std::atomic<bool> exist;
  std::atomic<bool> have_unseen_buffers;
  std::atomic<uint64_t> last_addition;
  std::atomic<uint64_t> seen_by_all;

  void forget_all() {
    if (exist.exchange(false)) std::ranges::fill(includes, false);
    have_unseen_buffers = false;
    last_addition = seen_by_all = 0;
  }
};
NV_SHARED_STATE(Submitters, submitters, /*fork=*/&Submitters::forget_all, /*resume=*/os::kKept);

}  // namespace

void open_memory_to_rings(ThreadIndex submitter) {
  if (zone_in_use) zone_owner->give_up_protection({}, "io_uring");
  if (has_deferred_writes) move_into_memfd({0, UINTPTR_MAX});
  if (submitters.includes[submitter]) return;
  submitters.includes[submitter] = submitters.exist = true;
  catch_up_mappings();
}

void expect_unseen_buffers() {
  submitters.have_unseen_buffers = true;
  update_submitters();
}

void update_submitters() {
  const uint64_t stamp = submitters.last_addition;
  if (submitters.seen_by_all >= stamp) return;
  await_chosen_threads(stamp,
                       [](const Thread& thread) { return submitters.includes[thread.index()].load(); });
  os::raise_to(submitters.seen_by_all, stamp);
}

void note_addition(uint64_t stamp) {
  os::raise_to(submitters.last_addition, stamp);
  if (submitters.have_unseen_buffers) update_submitters();
}

void forget_submitter(ThreadIndex index) { submitters.includes[index] = false; }

}  // namespace nv::process

#include "process/memory/rings/submitters.h"

#include "os/atomic.h"
#include "process/memory/address_space.h"
#include "process/memory/change.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

constinit std::atomic<bool> is_submitter[kMaxThreads] = {};
constinit std::atomic<bool> has_submitters{false};
constinit std::atomic<bool> has_unseen_buffers{false};
constinit std::atomic<uint64_t> last_addition{0};
constinit std::atomic<uint64_t> reached_submitters{0};

}  // namespace

void open_memory_to_rings(ThreadIndex submitter) {
  if (zone_in_use) zone_owner->give_up_protection({}, "io_uring");
  if (has_deferred_writes) move_into_memfd({0, UINTPTR_MAX});
  if (is_submitter[submitter]) return;
  is_submitter[submitter] = has_submitters = true;
  catch_up_mappings();
}

void expect_unseen_buffers() {
  has_unseen_buffers = true;
  update_submitters();
}

void update_submitters() {
  const uint64_t stamp = last_addition;
  if (reached_submitters >= stamp) return;
  await_chosen_threads(stamp, [](const Thread& thread) { return is_submitter[thread.index()].load(); });
  os::raise_to(reached_submitters, stamp);
}

void note_addition(uint64_t stamp) {
  os::raise_to(last_addition, stamp);
  if (has_unseen_buffers) update_submitters();
}

void forget_submitter(ThreadIndex index) { is_submitter[index] = false; }

void forget_submitters() {
  if (has_submitters.exchange(false)) std::ranges::fill(is_submitter, false);
  has_unseen_buffers = false;
  last_addition = reached_submitters = 0;
}

}  // namespace nv::process

// What this layer does as the program starts, faults, starts threads and forks.
#include "process/guard.h"

#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/judgement.h"
#include "features/views/persistent.h"
#include "features/views/policy.h"
#include "features/views/sealing/seal.h"
#include "features/views/sites.h"
#include "features/views/threads.h"
#include "features/views/zone.h"
#include "process/life/backtrace.h"
#include "process/observer.h"
#include "process/self.h"

namespace nv::views {

constinit bool started = false;

namespace {

using process::Verdict;

class Guard final : public process::Guard, public process::Observer {
  void memory_shared() override { share_zone(); }
  void thread_spawning(process::ThreadIndex child) override { assign_view(child); }
  void spawn_failed(process::ThreadIndex child) override { unassign_view(child); }
  void thread_running(bool reused) override {
    begin_in_view(reused);
    process::catch_up();
    views::follow();
  }
  void thread_exited() override { end_in_view(); }
  void follow() override { views::follow(); }

  Verdict judge(Address address, const ucontext_t& context) override { return judge_fault(address, context); }
  void explain(Address address, const ucontext_t& context, os::Text& line) override {
    explain_fault(address, context, line);
  }
  void kernel_will_use(Address address, bool writes) override { may_pass_on({address, address + 1}, writes); }
  long protect(ByteRange range, int protection) override { return protect_for_program(range, protection); }
  long clear(ByteRange range) override { return clear_for_program(range); }

  // The child's calls bypass the gate, so no audit sees which strings it gives to exec.
  void lend_process(bool lent) override {
    if (!view_table[own_view].is_automatic) return;
    for (DomainId domain = 0; lent && domain < kFirstPersistent; ++domain) {
      if (is_implicit(domain)) hold(domain, held[domain] | kRead);
    }
    if (!lent) forget_view(false), views::follow();
  }

  bool refuses_fork() override {
    if (is_thread_sealed()) os::warn("fork is refused in a sealed view");
    return is_thread_sealed();
  }

  void copy_for_fork() override { copy_zone_for_fork(); }

  void after_fork(bool in_child) override {
    if (!in_child) return discard_fork_copy();
    PersistentTurn::reset();
    become_only_thread();
    install_fork_copy();
    for (View& view : used_views().subspan(1)) view.holders = &view == &view_table[own_view] ? 1 : 0;
    views::follow();
  }
};

constinit Guard guard;

}  // namespace

void start() {
  if (started) return;
  if (process::all_threads().size() > 1) {
    os::fatal(
        "this program reaches memory views in a way that cannot be seen at its start: call smv_main_init() "
        "before it starts a thread");
  }
  if (options.mode != Mode::kOff) read_policy(options.policy, options.mode == Mode::kAudit);
  start_tables();
  find_wrappers();
  // Such a program may handle denials and go on, so the first should not have to load a library.
  if (options.mode == Mode::kOff) process::load_unwinder();
  allows_global = options.mode == Mode::kOff;
  guard.shows_buffers = options.mode == Mode::kAudit;
  process::in_runtime([] {
    reserve_zone();
    heap::malloc_zones.add(malloc_zone());
    observe_thread_calls();
    guard.zone = os::kDomainZone;
    guard.zone_name = "a memory domain";
    process::guards.add(guard);
    process::observers.add(guard);
    started = true;
    process::awake ? share_zone() : follow();
  });
  choose_route();
}

}  // namespace nv::views

// How memory views join the runtime.
#include <algorithm>

#include "commit/substitute.h"
#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/sites.h"
#include "features/views/threads.h"
#include "features/views/zone.h"
#include "process/life/backtrace.h"
#include "process/self.h"
#include "runtime/feature.h"
#include "runtime/runtime.h"
#include "runtime/setting_checks.h"
#include "runtime/store_choice.h"

namespace nv::views {

NV_SHARED_STATE(bool, started, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using runtime::Scope;

// Without one of these, no other function of smv_lib.h has anything to work on.
constexpr std::string_view kFirstCalls[] = {
    "smv_main_init", "smv_create", "smvthread_create", "memdom_create", "memdom_create_persistent",
    "memdom_alloc"};

bool is_automatic() { return options.mode != Mode::kOff; }

// Reserves the domains' addresses. It must come before the first thread.
void start_views() {
  commit::refuse_with_substitute("memory views");
  if (process::all_threads().size() > 1) {
    os::fatal(
        "this program reaches memory views in a way that cannot be seen at its start: call smv_main_init() "
        "before it starts a thread");
  }
  if (is_automatic()) read_policy(options.policy, options.mode == Mode::kAudit);
  start_tables();
  find_wrappers();
  // Such a program may handle denials and go on, so the first should not have to load a library.
  if (!is_automatic()) process::load_unwinder();
  tables.allows_global = !is_automatic();
  process::in_runtime([] {
    reserve_zone();
    heap::malloc_zones.add(malloc_zone());
    guard_domains();
    observe_threads();
    started = true;
    process::awake ? share_zone() : follow();
  });
  choose_route();
}

struct Feature final : runtime::Feature {
  void see_import(std::string_view function, runtime::Program& program) override {
    is_called |= std::ranges::count(kFirstCalls, function) != 0;
    seals |= function == "smv_seal";
    program.uses_api |= function == "memdom_create_persistent";
  }

  void add_to_plan(runtime::Plan& plan) override {
    plan.needs_shared_pages |= seals;
    if (!is_called && !is_automatic()) return;
    plan.note_use("views");
    plan.why_nothing_persists = "nothing persists in a program that has views and no names";
    // An audit must see the buffers of every system call.
    plan.needs_traps |= options.mode == Mode::kAudit;
    if (is_automatic() && plan.program.has_other_allocator)
      os::fatal("NVTHREADS_VIEWS cannot work, because the program uses another malloc than the C library's");
    if (is_automatic() && plan.settings.persist == config::Persist::kHeap)
      os::fatal(
          "NVTHREADS_VIEWS cannot be combined with NVTHREADS_PERSIST=heap: a thread's private heap is "
          "volatile");
  }

  void check_settings(runtime::SettingChecks& checks) override {
    checks.unless(is_automatic(), "policy", Scope::kWithThreads, "it needs NVTHREADS_VIEWS=auto or audit");
    checks.unless(options.mode != Mode::kAudit || !checks.plan.settings.patch, "patch", Scope::kEvery,
                  "an audit must see every system call trap");
  }

  void start(const runtime::Plan& plan) override {
    runtime::make_absolute(options.policy);
    if (plan.uses("views")) start_views();
  }

  // Only a runtime that is awake sees faults and system calls. An audit must miss none, and a forked child
  // that is still confined should be told why it dies.
  void run(const runtime::Plan& /*plan*/) override {
    if (!is_automatic()) return;
    runtime::run_now_and_in_children([] {
      if (options.mode == Mode::kAudit || own_view != kMainView) runtime::need_threads();
    });
  }

  void store_opened() override {
    if (started) adopt_stored_domains();
  }

  // Renaming a domain's block would open it to every view in the next run.
  bool reserves_name(std::string_view name) override { return name.starts_with(kDomainPrefix); }

  bool is_called = false;
  bool seals = false;
};
NV_FEATURE(Feature, feature);

}  // namespace

void expect_views() { feature.is_called = true; }

void need_views() {
  if (started && process::awake) return;
  runtime::start();
  if (!started) {
    start_views();
    if (runtime::state.store_is_ready && runtime::may_open_store()) process::in_runtime(adopt_stored_domains);
    process::in_runtime(runtime::announce_late_start);
  }
  // Only the gate can keep domains from a forked child.
  runtime::need_threads();
}

}  // namespace nv::views

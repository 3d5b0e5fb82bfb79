#include "features/views/threads.h"

#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/sealing/seal.h"
#include "features/views/sites.h"
#include "features/views/tables.h"
#include "features/views/zone.h"
#include "process/observer.h"
#include "process/self.h"

namespace nv::views {
namespace {

using process::self;
using runtime::ThreadFunction;

// In place of a view: the creator's own, or an automatic one.
constexpr long kAsUsual = -1;

struct StackShape {
  size_t size;  // With the guard. 0 if the program has chosen the memory itself.
  size_t guard;
};

struct ThreadPlan {
  ViewId view;
  ThreadFunction function;
  StackShape stack;
};

struct Runner {
  ThreadPlan plan;
  std::atomic<pthread_t> handle;
  ByteRange stack;  // Without its guard.
};

constexpr size_t kMostStackBytes = kSlotSize / 8 * 7;

using Runners = std::array<Runner, process::kMaxThreads>;
NV_SHARED_STATE(Runners, runners, /*fork=*/os::kKept, /*resume=*/os::kKept);

struct OwnCalls {
  std::optional<ThreadPlan> planned;  // The creator holds its view, and hands that on to the thread.
  Address shared_top = 0;
  bool is_delegating = false;
};
NV_THREAD_STATE(OwnCalls, own_calls, /*fork=*/os::kKept, /*resume=*/os::kKept);

StackShape shape_for(const pthread_attr_t* attributes) {
  void* stack = nullptr;
  size_t size = 0;
  if (attributes != nullptr && pthread_attr_getstack(attributes, &stack, &size) == 0 && stack != nullptr &&
      address_of(stack) + size != 0) {
    return {};
  }
  const pthread_attr_t defaults{};
  if (attributes == nullptr) attributes = &defaults;
  size_t guard = 0;
  pthread_attr_getstacksize(attributes, &size);
  pthread_attr_getguardsize(attributes, &guard);
  // The view's heap lies below, so there is always one.
  guard = align_up(std::clamp<size_t>(guard, 1, kGiB), heap::kSpanSize);
  return {align_up(size, heap::kSpanSize) + guard, guard};
}

long hold_view(long asked, size_t stack_size) {
  const os::Locked locked(tables.lock);
  long view = asked == kAsUsual ? own_view : asked;
  const bool is_automatic = options.mode != Mode::kOff && asked == kAsUsual && !is_thread_sealed() &&
                            (own_view == kMainView || tables.views[own_view].state == View::kClosing);
  if (is_automatic && (view = add_view(View::kClosing)) < 0) return -EAGAIN;
  if (view != own_view && !is_automatic && !is_manager()) return -EPERM;
  if (asked != kAsUsual && !is_open_view(view)) return -EINVAL;
  if (view == kMainView) return view;
  if (tables.views[view].stack_bytes + stack_size > kMostStackBytes ||
      (options.mode != Mode::kAudit && !give_home(view))) {
    if (is_automatic) tables.views[view].state = View::kFree;
    return -EAGAIN;
  }
  ++tables.views[view].holders;
  tables.views[view].stack_bytes += stack_size;
  return view;
}

void let_go(const ThreadPlan& plan) {
  if (plan.view != kMainView) tables.views[plan.view].stack_bytes -= plan.stack.size;
  release_view(plan.view);
}

// A stack is only ever reused as a stack of the same shape, since a sealed thread cannot take a guard away.
// Its record has the length of its guard where a slab has its count of blocks.
Address allocate_stack(const Arena& arena, StackShape shape) {
  for (heap::Link spare = arena.header().reserved; spare != 0; spare = arena.span(spare - 1).next) {
    const heap::Span& first = arena.span(spare - 1);
    if (first.length * heap::kSpanSize != shape.size || first.taken_blocks * heap::kSpanSize != shape.guard)
      continue;
    arena.unlink(arena.header().reserved, spare - 1);
    return arena.address_of_span(spare - 1);
  }
  const Address stack = arena.take_spans(shape.size, heap::kSpanSize, heap::Span::kReserved).address;
  if (stack != 0)
    arena.span(arena.span_at(stack)).taken_blocks = static_cast<uint16_t>(shape.guard / heap::kSpanSize);
  return stack;
}

ByteRange take_stack(const ThreadPlan& plan) {
  const DomainId domain = domain_for(address_of(plan.function));
  if (domain == kNoDomain) return {};
  const process::RuntimeScope scope;
  const os::Locked locked(tables.domains[domain].metadata_lock);
  const Address stack = allocate_stack(arena_of(domain), plan.stack);
  if (stack == 0)
    os::fatal("the private domain of view ", own_view, " has no room for another thread's stack");
  set_stack_guard(ByteRange::sized(stack, plan.stack.guard));
  return {stack + plan.stack.guard, stack + plan.stack.size};
}

void give_stack(ByteRange stack, size_t guard, bool domain_goes_too) {
  set_stack_guard({});
  const DomainId domain = slot_at(stack.begin);
  const Arena arena = arena_of(domain);
  if (tables.domains[domain].protected_at != 0 && !is_thread_sealed()) {
    const os::Locked locked(tables.lock);
    forget_protections(stack);
    protect_domain(domain);
  }
  if (!domain_goes_too || !arena.is_empty()) discard(stack);
  const os::Locked locked(tables.domains[domain].metadata_lock);
  arena.link(arena.header().reserved, arena.span_at(stack.begin - guard));
}

void* run_on_private_stack(void* argument) {
  Runner& runner = runners[self.index];
  const ThreadPlan plan = runner.plan;
  runner.stack = take_stack(plan);
  if (runner.stack.empty()) return plan.function(argument);
  runner.handle = pthread_self();
  own_calls.shared_top = align_down(address_of(__builtin_frame_address(0)) - 512, 16);
  void* result = nullptr;
  process::call_on_stack(runner.stack.end, [&] { result = plan.function(argument); });
  return result;
}

class ThreadCalls final : public runtime::ThreadCallObserver {
  int creating(const pthread_attr_t* attributes, ThreadFunction& function) override {
    return plan_thread(kAsUsual, attributes, function);
  }

  // The C library's own threads serve every view, so they run in view 0, and the caller's rights are checked
  // here.
  int delegating() override {
    own_calls.is_delegating = true;
    return is_thread_sealed() ? EPERM : 0;
  }
  int check_buffer(ByteRange range, bool is_written) override {
    return may_pass_on(range, is_written) ? 0 : EFAULT;
  }
  // A program that knows nothing of views must go on working.
  int check_unlisted_work() override {
    return own_view == kMainView || tables.views[own_view].is_automatic ? 0 : EPERM;
  }

  void call_ended() override {
    own_calls.is_delegating = false;
    drop_unused_plan();
  }

  ByteRange stack_of(pthread_t thread) override {
    for (const process::Thread& each : process::all_threads()) {
      const Runner& runner = runners[each.index()];
      if (runner.handle == thread) return runner.stack;
    }
    return {};
  }

  Address top_of_first_stack() override {
    return kDomainZone.contains(address_of(__builtin_frame_address(0))) ? own_calls.shared_top : 0;
  }
};
NV_SHARED_STATE(ThreadCalls, thread_calls, /*fork=*/os::kKept, /*resume=*/os::kKept);

class ProcessEvents final : public process::Observer {
  void memory_shared() override { share_zone(); }
  void follow() override { views::follow(); }

  // A thread that the C library starts for itself has no plan.
  void thread_spawning(process::ThreadIndex child) override {
    std::optional<ThreadPlan> plan = std::exchange(own_calls.planned, std::nullopt);
    if (!plan) {
      const os::Locked locked(tables.lock);
      plan = {own_calls.is_delegating ? kMainView : own_view, nullptr, {}};
      if (plan->view != kMainView) ++tables.views[own_view].holders;
    }
    runners[child].plan = *plan;
    tables.members[child].changes_seen = 0;
    tables.members[child].view = plan->view;
  }

  void spawn_failed(process::ThreadIndex child) override { let_go(runners[child].plan); }

  void thread_running(bool reused) override {
    own_view = tables.members[self.index].view;
    own_calls = {};
    forget_view(!reused);
    set_stack_guard({});
    forget_cached_blocks();
    if (options.mode == Mode::kAudit) known_sites = {};
    choose_route();
    process::catch_up();
    views::follow();
  }

  void thread_exited() override {
    leave_route();
    Runner& runner = runners[self.index];
    runner.handle = 0;
    if (const ByteRange stack = std::exchange(runner.stack, {}); !stack.empty())
      give_stack(stack, runner.plan.stack.guard,
                 tables.views[own_view].state == View::kClosing && tables.views[own_view].holders == 1);
    self.is_reusable &= !is_thread_sealed();
    stop_following();
    let_go({own_view, nullptr, runner.plan.view == own_view ? runner.plan.stack : StackShape{}});
  }

  // The child's calls bypass the gate, so no audit sees which strings it gives to exec.
  void lend_process(bool lent) override {
    if (!tables.views[own_view].is_automatic) return;
    if (!lent) {
      forget_view(false);
      return views::follow();
    }
    for (DomainId domain = 0; domain < kFirstPersistent; ++domain) {
      if (is_implicit(domain)) hold(domain, applied.held[domain] | kRead);
    }
  }

  bool refuses_fork() override {
    if (is_thread_sealed()) os::warn("fork is refused in a sealed view");
    return is_thread_sealed();
  }

  void copy_for_fork() override { copy_zone_for_fork(); }

  // The thread that has forked becomes the child's main thread.
  void after_fork(bool in_child) override {
    if (!in_child) return discard_fork_copy();
    Runner& main = runners[process::kMainThread];
    main.handle = runners[self.index].handle.load();
    main.stack = runners[self.index].stack;
    main.plan = runners[self.index].plan;
    for (const process::Thread& thread : process::all_threads()) {
      if (thread.index() != process::kMainThread) std::construct_at(&runners[thread.index()]);
    }
    tables.members[process::kMainThread].view = own_view;
    install_fork_copy();
    for (View& view : used_views().subspan(1)) view.holders = &view == &tables.views[own_view] ? 1 : 0;
    views::follow();
  }
};
NV_SHARED_STATE(ProcessEvents, process_events, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void observe_threads() {
  runtime::thread_call_observers.add(thread_calls);
  process::observers.add(process_events);
}

int plan_thread(long view, const pthread_attr_t* attributes, ThreadFunction& function) {
  const StackShape stack = shape_for(attributes);
  process::in_runtime([&] {
    const uint64_t before = tables.changes;
    view = hold_view(view, stack.size);
    if (tables.changes != before) spread_changes();
  });
  if (view < 0) return static_cast<int>(-view);
  own_calls.planned = {static_cast<ViewId>(view), function, stack};
  if (view != kMainView && stack.size != 0) function = run_on_private_stack;
  return 0;
}

void drop_unused_plan() {
  if (own_calls.planned) process::in_runtime([] { let_go(*std::exchange(own_calls.planned, std::nullopt)); });
}

}  // namespace nv::views
